-- A sum over the versions of the catalog rows that one write's verdict rests on, each found by an index.
-- $1 and $2 are relations and types. $3 to $6 are names of relations, functions, types and schemas.
-- $7 is the reading role.
select sum(hashtextextended(version::text, place)::numeric)::text
from (
  select 1 + oid::int8 * 16, xmin from pg_class where oid = any ($1::oid[])
  union all select 2 + oid::int8 * 16, xmin from pg_class where relname = any ($3::name[])
  union all select attnum + attrelid::int8 * 2048, xmin from pg_attribute where attrelid = any ($1::oid[]) and attnum > 0::int2
  union all select oid::int8, xmin from pg_attrdef where adrelid = any ($1::oid[])
  union all select oid::int8, xmin from pg_trigger where tgrelid = any ($1::oid[])
  union all select oid::int8, xmin from pg_rewrite where ev_class = any ($1::oid[])
  union all select oid::int8, xmin from pg_policy where polrelid = any ($1::oid[])
  union all select oid::int8, xmin from pg_constraint where conrelid = any ($1::oid[])
  union all select oid::int8, xmin from pg_statistic_ext where stxrelid = any ($1::oid[])
  union all select indexrelid::int8, xmin from pg_index where indrelid = any ($1::oid[])
  union all select inhrelid::int8, xmin from pg_inherits where inhparent = any ($1::oid[])
  union all select 3 + inhrelid::int8 * 16, xmin from pg_inherits where inhrelid = any ($1::oid[])
  union all select oid::int8, xmin from pg_type where oid = any ($2::oid[])
  union all select oid::int8, xmin from pg_constraint where contypid = any ($2::oid[])
  union all select oid::int8, xmin from pg_proc where proname = any ($4::name[])
  union all select 4 + oid::int8 * 16, xmin from pg_type where typname = any ($5::name[])
  union all select oid::int8, xmin from pg_namespace where nspname = any ($6::name[])
  union all select oid::int8, xmin from pg_operator where oid >= 16384
  union all select oid::int8, xmin from pg_cast where oid >= 16384
  union all select roleid::int8 + member::int8, xmin from pg_auth_members
  -- These also follow from the roles' attributes, whose versions cannot be read.
  union all
  select relation::int8 * 4 + row_security_active(relation)::int * 2 + has_any_column_privilege($7::name, relation, 'select')::int, '0'
  from unnest($1::oid[]) relation
) versions (place, version)
