-- The columns and indexes of some tables. $1 is a JSON object: `tables` is a list of {schema, name}, in the
-- order of the answer, and `foreign_keys` asks for those too. A table with `shown` is read through a view that
-- has the columns of those numbers.
-- An index or key is left out if it names a column that this role may not read.
with recursive
tables as (
    select place, c.oid, relkind, (item -> 'shown')::jsonb as shown,
        -- Its constraints are not enforced, or do not hold for its children's rows.
        relkind = 'f' or relkind = 'r' and exists (select from pg_inherits where inhparent = c.oid) as is_loose
    from json_array_elements($1::json -> 'tables') with ordinality wanted (item, place)
    left join pg_namespace n on nspname = (item ->> 'schema')::name
    left join pg_class c on relnamespace = n.oid and relname = (item ->> 'name')::name
),
columns as (
    select attrelid, attnum, attname, atttypid, atttypmod, attcollation, attnotnull,
        coalesce(shown @> to_jsonb(attnum), has_column_privilege(attrelid, attnum, 'select'), false) as is_granted
    from (select distinct on (oid) oid, shown from tables) t, pg_attribute
    where attrelid = t.oid and attnum > 0 and not attisdropped
),
-- Each type, and those under it: a domain's base and an array's element.
layers (top, oid, in_array) as (
    select distinct atttypid, atttypid, false from columns
    union
    select top, case typtype when 'd' then typbasetype else typelem end, in_array or typtype <> 'd'
    from layers join pg_type t using (oid)
    where typtype = 'd' or typcategory = 'A'
),
types as (
    select top,
        case
            when typcategory = 'A' then 'array'
            when t.oid = any ('{int2,int4,int8}'::regtype[]) then 'integer'
            when t.oid = 'numeric'::regtype then 'decimal'
            when t.oid = any ('{float4,float8}'::regtype[]) then 'float'
            when t.oid = any ('{text,varchar,bpchar,name}'::regtype[]) then 'text'
            when typtype = 'e' and top <> t.oid then 'enum_domain'
            when typtype in ('e', 'r', 'm') or t.oid = 'cidr'::regtype then 'ordered'
            when t.oid = 'jsonb'::regtype or ordering.nspname is null then 'opaque'
            when typcategory = 'S' then 'text'
            else 'ordered'
        end as family,
        case when t.oid >= 16384 then ordering.nspname end as operator_schema,
        (select typname from layers l join pg_type b using (oid)
            where l.top = layers.top and b.oid < 16384 and b.typtype <> 'd' and b.typcategory <> 'A' limit 1) as base_type
    from layers join pg_type t using (oid)
    left join lateral (
        select nspname from pg_opclass c join pg_am m on m.oid = opcmethod join pg_namespace n on n.oid = opcnamespace
        where opcintype = t.oid and opcdefault and amname = 'btree'
    ) ordering on true
    where typtype <> 'd' and not in_array
),
-- Printing an expression waits for a lock on its table.
locked as materialized (
    select relation from pg_locks where mode = 'AccessExclusiveLock'
)
select convert_to(
    coalesce(json_agg(layout order by place), '[]')::text,
    case getdatabaseencoding() when 'SQL_ASCII' then 'SQL_ASCII' else 'UTF8' end)
from tables t, lateral (select
    array(select to_json(c) from (
        select attname as name, format_type(atttypid, atttypmod) as type_name, family, operator_schema, base_type,
            is_loose or not attnotnull or exists (
                select from pg_constraint
                where conrelid = attrelid and contype = 'n' and not convalidated and attnum = any (conkey)
            ) as is_nullable,
            col_description(attrelid, attnum) as description,
            array(
                select enumlabel from layers join pg_enum on enumtypid = layers.oid
                where layers.top = atttypid order by enumsortorder
            ) as values
        from columns join types on top = atttypid
        where attrelid = t.oid and is_granted
        order by attnum
    ) c) as columns,
    array(select attname from columns where attrelid = t.oid and not is_granted) as withheld,
    array(select to_json(i) from (
        select indisprimary as is_primary, indisunique as is_unique, amname as method, parts.columns,
            case when indpred is null then null when is_locked then '...' else pg_get_expr(indpred, indrelid, true) end
                as predicate,
            indisunique and not indisexclusion and indpred is null and parts.is_plain and not is_loose as is_key
        from pg_index
        join pg_class x on x.oid = indexrelid
        join pg_am m on m.oid = x.relam,
        lateral (select case when indpred is not null or indexprs is not null
            then exists (select from locked where relation = indrelid) end as is_locked) locking,
        lateral (
            select
                array_agg(
                    case when attnum is not null then attname::text when is_locked then '...'
                        else pg_get_indexdef(indexrelid, n + 1, true) end
                    order by n) as columns,
                -- Equal for the index is then the same as tied in an ORDER BY.
                bool_and(attnum is not null and indcollation[n] = attcollation
                    and (select opcdefault from pg_opclass where oid = indclass[n])) as is_plain
            from generate_series(0, indnkeyatts - 1) n
            left join columns on (attrelid, attnum) = (indrelid, indkey[n])
        ) parts
        where indrelid = t.oid and indisvalid and not exists (
            select from columns
            where attrelid = indrelid and not is_granted and (attnum = any (indkey) or exists (
                select from pg_depend
                where (classid, objid, refobjid, refobjsubid) = ('pg_class'::regclass, indexrelid, attrelid, attnum))))
        order by not indisprimary, indnkeyatts, x.relname
    ) i) as indexes,
    case when ($1::json ->> 'foreign_keys')::bool then array(select to_json(k) from (
        select is_outgoing, nspname as schema, relname as name, format('%I.%I', nspname, relname) as sql_name,
            pairs.columns, pairs.other_columns
        from (
            select true, conname, conkey, confrelid, confkey from pg_constraint k
            -- A key to a partitioned table has a copy for each of that table's partitions.
            where contype = 'f' and conrelid = t.oid
                and not exists (select from pg_constraint p where p.oid = k.conparentid and p.conrelid = t.oid)
            union all
            select false, conname, confkey, conrelid, conkey from pg_constraint
            where contype = 'f' and confrelid = t.oid and conparentid = 0
        ) keys (is_outgoing, conname, own, other, others)
        join pg_class o on o.oid = other
        join pg_namespace n on n.oid = o.relnamespace,
        lateral (
            select array_agg(a.attname order by n) as columns, array_agg(b.attname order by n) as other_columns,
                bool_and(has_column_privilege(t.oid, a.attnum, 'select')
                    and has_column_privilege(other, b.attnum, 'select')) as is_granted
            from generate_subscripts(own, 1) n
            join pg_attribute a on (a.attrelid, a.attnum) = (t.oid, own[n])
            join pg_attribute b on (b.attrelid, b.attnum) = (other, others[n])
        ) pairs
        where pairs.is_granted and has_schema_privilege(n.oid, 'usage')
        order by nspname, relname, conname
    ) k) else '{}' end as foreign_keys
) layout
