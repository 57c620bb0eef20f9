# The `robust` recipe at 112 px, and variants of it, in both directions.
hospitals:
  busi:
    folder: data/busi
  breast:
    sheet: data/breast-usg/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx
    columns:
      patient_id: CaseID
      image: "BrEaST-Lesions_USG-images_and_masks/{Image_filename}"
      mask: "BrEaST-Lesions_USG-images_and_masks/{Mask_tumor_filename}"
      diagnosis: Classification

studies:
  recipe: &forward
    target: {column: diagnosis, classes: [benign, malignant]}
    crop: lesion
    development: [busi]
    external: [breast]
    seeds: [1, 2]
    training: &small {image_size: 112, backbone_scaling: false}
  recipe_reverse: &reverse {<<: *forward, development: [breast], external: [busi]}

  no_tone:
    <<: *forward
    training: &no_tone
      <<: *small
      augmentation: {gamma: 0, gain: 0}
  no_tone_reverse: {<<: *reverse, training: *no_tone}

  texture:
    <<: *forward
    training: &texture
      <<: *small
      augmentation: &grain {sharpness: 1, speckle: 0.2, noise: 0.03}
  texture_reverse: {<<: *reverse, training: *texture}

  zscore_no_tone:
    <<: *forward
    training: &zscore_no_tone
      <<: *no_tone
      per_image_zscore: true
  zscore_no_tone_reverse: {<<: *reverse, training: *zscore_no_tone}

  zscore_texture:
    <<: *forward
    training: &zscore_texture
      <<: *texture
      per_image_zscore: true
  zscore_texture_reverse: {<<: *reverse, training: *zscore_texture}

  flat_rate:
    <<: *forward
    training: &flat_rate
      <<: *zscore_texture
      layer_decay: 1
      learning_rate: 0.00002
  flat_rate_reverse: {<<: *reverse, training: *flat_rate}

  til_moves:
    <<: *forward
    training: &til_moves
      <<: *zscore_texture
      augmentation: {<<: *grain, vertical_flip: 0.5, rotation: 90, scale: 0, shift: 0}
  til_moves_reverse: {<<: *reverse, training: *til_moves}

  # With recipe_reverse, three seeds each of bfloat16 (where it is native) and float32.
  third_seed_reverse: {<<: *reverse, seeds: [3]}
  float32_reverse: {<<: *reverse, seeds: [1, 2, 3], training: {<<: *small, precision: float32}}
