<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's default shared memory holds 512 KiB, so larger best-effort images get lost.
     The sender's setting counts: start the camera's driver with
     FASTRTPS_DEFAULT_PROFILES_FILE naming this file, or from Kilted on FASTDDS_DEFAULT_PROFILES_FILE.
     Our own programs load it by themselves. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>roomy_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>50331648</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="featmatch_big_images" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <!-- Two processes often miss each other at first, and meet at the next announcement: by default in 3 s. -->
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>300000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>roomy_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
