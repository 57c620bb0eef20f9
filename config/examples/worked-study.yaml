# The study of docs/worked-study.md. Its pictures are small and its training short, for a laptop.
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
    missing: [not available]

studies:
  malignancy:
    target: {column: diagnosis, classes: [benign, malignant]}
    crop: lesion
    development: [busi]
    external: [breast]
    names: {busi: BUSI, breast: BrEaST, BIRADS: BI-RADS}
    subgroups: [{column: Age, cuts: [50]}]
    readers:
      hospital: breast
      sheet: data/breast-usg/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx
      columns: {patient_id: CaseID}
      calls: [BIRADS]
      grades: [1, 2, 3, 4a, 4b, 4c, 5]
      positive_from: 4a
    seeds: [1]
    training: {epochs: 4, image_size: 112}
