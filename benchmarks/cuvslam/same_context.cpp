// Preloaded into cuVSLAM's process to keep it on a share of the GPU's SMs. Left alone, its calls of
// cudaSetDevice and the threads that it starts would all use the whole GPU.

#include <dlfcn.h>
#include <pthread.h>

namespace {

void* shared_context;
int (*make_current)(void*);

struct Thread {
  void* (*body)(void*);
  void* argument;
};

void* run_in_context(void* allocated) {
  const Thread thread = *static_cast<Thread*>(allocated);
  delete static_cast<Thread*>(allocated);
  make_current(shared_context);
  return thread.body(thread.argument);
}

}  // namespace

// Call it before any of cuVSLAM.
extern "C" void keep_context(void* context) {
  make_current = (int (*)(void*))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSetCurrent");
  shared_context = context;
}

extern "C" int cudaSetDevice(int) { return make_current(shared_context); }

extern "C" int pthread_create(pthread_t* id, const pthread_attr_t* attributes, void* (*body)(void*),
                              void* argument) noexcept {
  static const auto create = (decltype(&pthread_create))dlsym(RTLD_NEXT, "pthread_create");
  if (!shared_context) return create(id, attributes, body, argument);
  return create(id, attributes, run_in_context, new Thread{body, argument});
}
