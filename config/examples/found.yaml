# Crops placed by the finder, in both directions. No outline of the external hospital shapes a score.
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
  found: &found
    target: {column: diagnosis, classes: [benign, malignant]}
    crop: found
    development: [busi]
    external: [breast]
    seeds: [1, 2, 3]
    final_model: ensemble
  found_quick: &quick {<<: *found, recipe: quick}
  found_reverse: {<<: *quick, development: [breast], external: [busi]}
  # Stakes less on the found box: a third crop, and training crops that stray further.
  loose: &loose
    <<: *quick
    finder: {windows: 3}
    training: {augmentation: {scale: 0.3, shift: 0.1}}
  loose_reverse: {<<: *loose, development: [breast], external: [busi]}
