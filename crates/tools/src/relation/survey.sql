-- The tables and views of the database, and which of them this role may read. $1 is a JSON object:
-- `schemas` and `names` narrow the list, and `columns` asks for the readable columns too.
select convert_to(
    coalesce(json_agg(t), '[]')::text,
    case getdatabaseencoding() when 'SQL_ASCII' then 'SQL_ASCII' else 'UTF8' end)
from (
    select c.oid::int8, nspname as schema, relname as name, format('%I.%I', nspname, relname) as sql_name,
        relkind as kind,
        (select inhparent::int8 from pg_inherits where inhrelid = c.oid and relispartition) as partition_of,
        coalesce(has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(c.oid, 'select'), false)
            as is_granted,
        case
            -- The estimate counts the rows that a policy hides.
            when relrowsecurity and row_security_active(c.oid) then null
            when relkind = 'p' then (
                with recursive parts (part) as (
                    select c.oid
                    union all
                    select inhrelid from pg_inherits join parts on inhparent = part
                )
                select sum(p.reltuples::float8) from parts join pg_class p on p.oid = part
                where p.relkind <> 'p' and p.reltuples >= 0)
            when reltuples >= 0 and relkind <> 'v' then reltuples
        end::int8 as row_estimate,
        -- Less the mark by which `pgleash provision` knows its views.
        regexp_replace(d.description, E'\npgleash provision: [0-9a-f]+$', '') as description,
        case when $1::json -> 'columns' is null then '{}' else array(
            -- A subquery on `c` alone runs once for the table, and spares most columns their own.
            select json_build_array(attname, case when exists (select from pg_description where objoid = c.oid) then (
                select description from pg_description
                where (objoid, classoid, objsubid) = (attrelid, 'pg_class'::regclass, attnum)) end)
            from pg_attribute
            where attrelid = c.oid and attnum > 0 and not attisdropped
                and ((select has_table_privilege(c.oid, 'select')) or has_column_privilege(attrelid, attnum, 'select'))
            order by attnum
        ) end as columns
    from pg_class c
    join pg_namespace n on n.oid = relnamespace
    left join pg_description d on (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, 0)
    where relkind in ('r', 'p', 'v', 'm', 'f') and relpersistence <> 't' and c.oid >= 16384
        and nspname <> 'information_schema'
        and ($1 -> 'schemas' is null or nspname = any (array(select json_array_elements_text($1 -> 'schemas')::name)))
        and ($1 -> 'names' is null or relname = any (array(select json_array_elements_text($1 -> 'names')::name)))
    order by nspname, relname
) t
