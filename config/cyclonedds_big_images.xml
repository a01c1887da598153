<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS asks for a receive buffer of 1 MiB, so larger best-effort images get lost.
     The receiver's setting counts, and our own programs load this file unless CYCLONEDDS_URI is set.
     Linux grants no more than net.core.rmem_max: sudo sysctl -w net.core.rmem_max=16777216
     This is a `max`, since with a `min` that Linux does not grant, no node would start. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <SocketReceiveBufferSize max="16MiB"/>
    </Internal>
  </Domain>
</CycloneDDS>
