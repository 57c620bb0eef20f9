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
  found_reverse: {<<: *found, recipe: quick, development: [breast], external: [busi]}
