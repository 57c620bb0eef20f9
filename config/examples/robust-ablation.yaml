# The `robust` recipe at 112 px, less one part at a time, in both directions.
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
  whole_recipe: &forward
    target: {column: diagnosis, classes: [benign, malignant]}
    crop: lesion
    development: [busi]
    external: [breast]
    seeds: [1, 2]
    training: &small {image_size: 112}
  whole_recipe_reverse: &reverse {<<: *forward, development: [breast], external: [busi]}

  no_scanner_changes:
    <<: *forward
    training: &no_scanner_changes
      <<: *small
      augmentation: {gamma: 0, gain: 0, noise: 0, sharpness: 0, speckle: 0}
  no_scanner_changes_reverse: {<<: *reverse, training: *no_scanner_changes}

  til_moves:
    <<: *forward
    training: &til_moves
      <<: *small
      augmentation: {vertical_flip: 0.5, rotation: 90, scale: 0, shift: 0}
  til_moves_reverse: {<<: *reverse, training: *til_moves}

  no_image_zscore:
    <<: *forward
    training: &no_image_zscore
      <<: *small
      per_image_zscore: false
  no_image_zscore_reverse: {<<: *reverse, training: *no_image_zscore}

  flat_rate:
    <<: *forward
    training: &flat_rate
      <<: *small
      layer_decay: 1
      learning_rate: 0.00002
  flat_rate_reverse: {<<: *reverse, training: *flat_rate}
