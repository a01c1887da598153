// Lets ctypes call cuVSLAM's odometry. The wheel's own Python interface has no asynchronous bundle
// adjustment, and the wheel has no header, so this file declares what it uses of the pinned build.

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

namespace cuvslam {

// peer.py mirrors those that hold no C++ container.
struct Pose {
  float quaternion[4], translation[3];
};
struct Pinhole {
  int32_t size[2];
  float centre[2], focal_length[2];
  Pose rig_from_camera;
};
struct Camera {
  Pinhole pinhole;
  alignas(8) uint8_t lens;
  std::vector<float> distortion;
  int32_t ignored_borders[4];
};
struct ImuCalibration {
  Pose rig_from_imu;
  float gyro_noise, gyro_walk, accel_noise, accel_walk, rate;
};
struct Rig {
  std::vector<Camera> cameras;
  std::vector<ImuCalibration> imus;
};
struct Image {
  const uint8_t* pixels;
  int32_t width, height, pitch;
  uint8_t encoding, sample_type;  // 0 and 0 are grey bytes
  bool is_on_gpu;
  int64_t stamp_ns;
  uint32_t camera;
};
struct ImuMeasurement {
  int64_t stamp_ns;
  float accel[3], gyro[3];
};
struct UncertainPose {
  Pose pose;
  float covariance[36];
};
struct PoseEstimate {
  int64_t stamp_ns;
  std::optional<UncertainPose> world_from_rig;
};
struct Switches {
  uint8_t primary_cameras, mode;
  bool uses_gpu, adjusts_asynchronously, has_motion_model, denoises, is_rectified;
};

namespace internal {
struct Internals;
}

class Odometry {
 public:
  // All after `switches` is the library's default: no exports, no dumps and no depth camera.
  struct Config {
    Switches switches;
    bool exports[3] = {};
    float max_frame_gap = 1;
    const void* dump_folder[2] = {};
    bool debugs_imu = false;
    float depth_scale = 1;
    int32_t depth_camera = -1;
    bool tracks_depth_in_stereo = false;
    std::vector<int32_t> depth_cameras;
    float depth_cameras_scale = 1;
    bool tracks_depth_cameras_in_stereo = true;
    std::byte later_fields[256] = {};
  };

  Odometry(const Rig&, const Config&);
  ~Odometry();
  void RegisterImuMeasurement(uint32_t imu, const ImuMeasurement&);
  PoseEstimate Track(const std::vector<Image>& images, const std::vector<Image>& masks,
                     const std::vector<Image>& depths, const internal::Internals*);

 private:
  void* state[16];
};

}  // namespace cuvslam

using namespace cuvslam;

struct FlatCamera {
  Pinhole pinhole;
  int32_t lens, coefficients;
  float distortion[8];
};

// Null if all went well, or else the message of what was thrown.
template <typename Call>
static const char* failure_of(Call call) {
  thread_local std::string message;
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

extern "C" const char* open_odometry(const FlatCamera* cameras, int camera_count, const ImuCalibration* imus,
                                     int imu_count, const Switches* switches, Odometry** odometry) {
  return failure_of([&] {
    Rig rig{{}, {imus, imus + imu_count}};
    for (const FlatCamera* each = cameras; each < cameras + camera_count; ++each) {
      const std::vector<float> distortion(each->distortion, each->distortion + each->coefficients);
      rig.cameras.push_back({each->pinhole, uint8_t(each->lens), distortion, {}});
    }
    *odometry = new Odometry(rig, {*switches});
  });
}

// A frame, after the IMU's samples that lead up to it. A lost frame leaves `pose` as it was.
extern "C" const char* track(Odometry* odometry, const ImuMeasurement* samples, int sample_count,
                             const Image* images, int image_count, Pose* pose) {
  return failure_of([&] {
    for (int index = 0; index < sample_count; ++index) odometry->RegisterImuMeasurement(0, samples[index]);
    const auto found = odometry->Track({images, images + image_count}, {}, {}, nullptr).world_from_rig;
    if (found) *pose = found->pose;
  });
}

extern "C" void close_odometry(Odometry* odometry) { delete odometry; }
