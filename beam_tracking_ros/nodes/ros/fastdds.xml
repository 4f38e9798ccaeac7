<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS publishes through a 512 KB shared-memory segment by default, so larger clouds arrive late or
     never. This adds a larger segment and nothing else: the network transports and the discovery range stay
     as they are. It helps the process that PUBLISHES, so give it to the LIDAR's driver too:
     export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_segment</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="beam_tracking" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_segment</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
