# CLIF has one category for each blood pressure, however it is measured. The challenge's other codes need no map.

vital:
  dbp: [dbp_invasive, dbp_noninvasive]
  map: [map_invasive, map_noninvasive]
  sbp: [sbp_invasive, sbp_noninvasive]
