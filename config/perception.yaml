# Every setting at its default. ROS has no empty list, so [""] stands for one.
/**:
  ros__parameters:
    # Camera names. With several, each one's topics are under its name.
    cameras: ["camera"]
    # LiDAR names, likewise. Empty for a rig with no LiDAR.
    lidars: ["lidar"]
    # Where range comes from: LiDAR, the depth network, or both. One of: auto, fusion, lidar, camera.
    profile: "auto"
    # Where rays start, for a cloud in another frame: 'lidar=its TF frame', or 'lidar=x y z' in base_link.
    lidar_origins: [""]
    # Whether images still have their lens's distortion. 'auto' takes a topic with 'rect' in its name as rectified. One of: auto, raw, rectified.
    image_geometry: "auto"
    # The z-up frame of 3D results. Empty: base_link, else the LiDAR's frame, else the camera's body frame.
    output_frame: ""
    # The fixed frame that tracks live in, where TF has it.
    odom_frame: "odom"
    # A frame on the ground, where TF has it. It gives the sensors' height.
    ground_frame: "base_footprint"
    # The robot's own body in the output frame: 'x_min x_max y_min y_max z_min z_max'.
    ego_box: ""
    # 'camera=file' entries: an image that is white on the robot's own body.
    ignore_masks: [""]
    # Undo the rig's motion in clouds with per-point times. False if the driver already does.
    deskew: true
    # Seconds between an image and the cloud that it may take. From 0 to 10.
    max_skew: 0.06
    # Seconds that a frame waits for a missing input. From 0 to 600.
    sync_timeout: 0.5
    # A Hugging Face name, a checkpoint folder or a YOLO ONNX file.
    detector_model: "facebook/detr-resnet-50"
    # The size at which the detector sees an image. 0 means 0.34 on a CPU and 0.77 on a GPU. From 0 to 10.
    detector_megapixels: 0.0
    # A metric depth checkpoint, by name or folder. With 'none', range without LiDAR comes from class sizes.
    depth_model: "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf"
    # A SAM 2 checkpoint, such as facebook/sam2.1-hiera-tiny. With 'none', masks come from geometry.
    mask_model: "none"
    # A folder from 'train boxes'. It gives the boxes of the classes that it knows, where LiDAR sees nothing.
    box_model: "none"
    # What runs the networks. One of: auto, tensorrt, openvino, torch.
    runtime: "auto"
    # 'auto' is the fastest that keeps accuracy. One of: auto, fp32.
    precision: "auto"
    # Extra 'label=class' entries, from a detector's labels to classes.
    class_map: [""]
    # 2D detections below this score are ignored. From 0 to 1. Tunable.
    min_detection_score: 0.5
    # Whether 2D boxes include hidden parts. A COCO detector's do not.
    full_extent_boxes: false
    # 'full' takes 2D boxes as true: none is dropped or renamed. 'auto' does so with full_extent_boxes. One of: auto, full, scored.
    box_trust: "auto"
    # When the detector is slower than the camera, follow its boxes through the images that it misses.
    follow_boxes: true
    # Own classes: 'name=length width height' or 'name=mesh file'.
    custom_classes: [""]
    # Lambda: how firmly boxes keep their class's size. From 0 to 100. Tunable.
    size_prior_strength: 1.0
    # Objects less likely than this to exist, after the fit, are dropped. From 0 to 1. Tunable.
    min_existence: 0.5
    # Metres beyond which points are ignored. From 1 to 300. Tunable.
    max_range: 100.0
    # Seconds that a fully hidden object is kept. From 0 to 60. Tunable.
    hold_time: 2.0
    # The depth percentile in two_cue; 0 is the minimum. From 0 to 100. Tunable.
    two_cue_percentile: 5.0
    # A rig's recalibration: occlusion becomes sigmoid(gain * logit + bias). From 0.01 to 100. Tunable.
    occlusion_gain: 1.0
    # The bias of that recalibration. From -100 to 100. Tunable.
    occlusion_bias: 0.0
