-- The fields of a stored `tree` that say what it refers to.
array(
  select distinct field[1]
  from regexp_matches(
    tree,
    ':(?:relid|funcid|aggfnoid|winfnoid|tsmhandler|opno|commandType|resulttype|funcresulttype) \d+'
    '|:(?:opnos|coltypes|funccoltypes) \(o[ \d]+|:hasForUpdate true',
    'g') field
)
