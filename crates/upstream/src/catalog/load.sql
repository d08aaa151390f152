-- The whole snapshot as one JSON document, so that its parts are of one moment.
-- $1 is the roles whose search paths must resolve. Objects below OID 16384 are built in.
with
schemas as (
    select oid, nspname from pg_namespace where nspname !~ '^pg_(toast|temp_)'
),
roles as (
    select oid, rolname from pg_roles where rolname = any ($1::name[]) or rolname = current_user
),
members as (
    select classid, objid from pg_depend where refclassid = 'pg_extension'::regclass and deptype = 'e'
),
relations as (
    select c.oid, relnamespace, relname, relkind, reltype, relrowsecurity
    from pg_class c
    where relkind in ('r', 'p', 'v', 'm', 'f', 'S', 'c') and relnamespace in (select oid from schemas)
),
-- Stored definitions are read as they are: the functions that print them lock tables.
trees as materialized (
    select kind, owner, {fields} as fields
    from (
        select 'view', ev_class, ev_action::text from pg_rewrite where ev_type = '1' and ev_class >= 16384
        union all
        select 'policy', polrelid, string_agg(polqual::text, ' ') from pg_policy
        where polcmd in ('r', '*') and polrelid in (select oid from relations where relrowsecurity)
        group by polrelid
        union all
        select 'check', contypid, string_agg(conbin::text, ' ') from pg_constraint
        where contypid >= 16384 group by contypid
        union all
        select 'body', oid, prosqlbody::text from pg_proc where oid >= 16384
        union all
        select 'defaults', oid, proargdefaults::text from pg_proc where oid >= 16384
    ) stored (kind, owner, tree)
    where tree is not null
),
document as (select
    current_setting('server_version_num')::int as server_version,
    array(select json_build_array(oid::int8, nspname) from schemas) as schemas,
    (
        select json_object_agg(
            rolname, array(select s.oid::int8 from schemas s where has_schema_privilege(r.oid, s.oid, 'usage')))
        from roles r
    ) as usage,
    (
        select json_object_agg(lower(name), array[current_setting(name), setting])
        from pg_settings where (context = 'user' or name = 'server_encoding') and setting is not null
    ) as settings,
    exists (
        select from roles where has_column_privilege(oid, 'pg_subscription', 'subconninfo', 'select')
    ) as subscriptions_show_secrets,
    array(select to_json(r) from (
        select c.oid::int8, relnamespace::int8 as schema, relname as name, relkind as kind, reltype::int8 as row_type,
            c.oid in (select objid from members where classid = 'pg_class'::regclass) as in_extension,
            relrowsecurity as has_row_security,
            coalesce(names, '{}') as column_names, coalesce(types, '{}') as column_types
        from relations c, lateral (
            select array_agg(attname::text) as names, array_agg(atttypid::int8) as types
            from (select attname, atttypid from pg_attribute where attrelid = c.oid and attnum > 0 order by attnum) a
        ) columns
    ) r) as relations,
    array(select json_build_array(inhrelid::int8, inhparent::int8) from pg_inherits) as inheritance,
    array(select to_json(i) from (
        select indrelid::int8 as relation, (indkey::int2[])[0:indnkeyatts - 1] as columns,
            indisunique and indimmediate and indisvalid and not indisexclusion
                and indpred is null and indexprs is null
                and indclass::oid[] <@ array(select oid from pg_opclass where opcdefault)
                -- No collation, the default or "C": under these, equal means the same bytes.
                and indcollation::oid[] <@ '{0,100,950}' as is_key,
      indpred is not null or not indisvalid as is_partial
    from pg_index where indrelid in (select oid from relations)
    union all
    select partrelid::int8, (partattrs::int2[])[0:partnatts - 1], false, false from pg_partitioned_table
    ) i) as indexes,
    array(select json_build_array(owner::int8, fields) from trees where kind = 'view') as views,
    array(
        select json_build_array(v.oid::int8, t.oid::int8)
        from pg_class t
        join pg_depend d on (d.classid, d.refclassid, d.refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, t.oid)
        join pg_rewrite w on w.oid = d.objid
        join pg_class v on v.oid = w.ev_class and v.relkind = 'v'
        join pg_roles o on o.oid = v.relowner
        where t.relrowsecurity
            and (o.rolsuper or o.rolbypassrls or not t.relforcerowsecurity and pg_has_role(o.oid, t.relowner, 'usage'))
            and not exists (
                select from pg_options_to_table(v.reloptions)
                where case when option_name = 'security_invoker' then option_value::bool end)
        group by v.oid, t.oid
    ) as unbound_views,
  array(
    -- The views of `pgleash provision`. One is intact unless it has been redefined since that wrote its comment.
    select json_build_object('view', w.ev_class::int8, 'table', field[2]::int8, 'columns', json_agg(array[field[1], field[3]]::int[]),
      'is_intact', coalesce(bool_and(w.xmin = d.xmin and d.description ~ '\npgleash provision: [0-9a-f]+$'), false))
    from pg_description s
    join pg_class v on v.relnamespace = s.objoid
    join pg_rewrite w on w.ev_class = v.oid
    left join pg_description d on (d.objoid, d.classoid, d.objsubid) = (w.ev_class, 'pg_class'::regclass, 0),
      regexp_matches(ev_action::text, ':resno (\d+) :resname (?:\\.|\S)+ :ressortgroupref 0 :resorigtbl (\d+) :resorigcol ([1-9]\d*)', 'g') field
    where s.classoid = 'pg_namespace'::regclass and s.description ~ '^pgleash provision:' and ev_type = '1'
      and coalesce(obj_description(field[2]::oid, 'pg_class'), '') !~ '^pgleash provision:'
    group by w.ev_class, field[2]
  ) as projections,
    array(select json_build_array(owner::int8, fields) from trees where kind = 'policy') as row_policies,
    array(select json_build_array(owner::int8, fields) from trees where kind = 'check') as domain_checks,
    array(select to_json(t) from (
        select t.oid::int8, typnamespace::int8 as schema, typname as name,
            case when t.oid < 16384 then format_type(t.oid, null) end as alias,
            typtype as kind, typcategory as category, typispreferred as preferred,
            case typtype
                when 'd' then typbasetype
                when 'r' then (select rngsubtype from pg_range where rngtypid = t.oid)
                when 'm' then (select rngtypid from pg_range where rngmultitypid = t.oid)
                else case when typsubscript = 'array_subscript_handler'::regproc then typelem else 0 end
            end::int8 as inner,
            typarray::int8 as array, typrelid::int8 as relation
        from pg_type t where typnamespace in (select oid from schemas)
    ) t) as types,
    array(select to_json(f) from (
        select p.oid::int8, pronamespace::int8 as schema, proname as name, lanname as language,
            provolatile = 'v' as is_volatile, prosecdef as is_definer,
            p.oid in (select objid from members where classid = 'pg_proc'::regclass) as in_extension,
            proargtypes::oid[]::int8[] as arguments,
            case when p.oid < 16384 then '{}' else array(
                select name from unnest(proargnames, proargmodes) a (name, mode)
                where name is not null and coalesce(mode, 'i') in ('i', 'b', 'v')
            ) end as argument_names,
            pronargdefaults as optional, provariadic::int8 as variadic,
            prorettype::int8 as result, proretset as returns_set,
            array_remove(coalesce(proallargtypes, '{}') || array[aggtranstype, aggmtranstype], null)::int8[]
                as other_types,
            coalesce(proconfig, '{}') as settings,
            case when p.oid >= 16384 then prosrc end as source,
            body.fields as body, defaults.fields as defaults,
            case when prokind = 'a' then array_remove(array[
                aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn,
                aggmtransfn, aggminvtransfn, aggmfinalfn
            ]::oid[]::int8[], 0) end as steps
        from pg_proc p
        join pg_language l on l.oid = prolang
        left join pg_aggregate on aggfnoid = p.oid
        left join trees body on (body.kind, body.owner) = ('body', p.oid)
        left join trees defaults on (defaults.kind, defaults.owner) = ('defaults', p.oid)
        where prokind <> 'p' and pronamespace in (select oid from schemas)
    ) f) as functions,
    array(select to_json(o) from (
        select o.oid::int8, o.oprnamespace::int8 as schema, o.oprname as name,
            array_remove(array[o.oprleft, o.oprright]::int8[], 0) as arguments, o.oprresult::int8 as result,
            array(
                select oprcode::oid::int8 from pg_operator kin
                where kin.oid in (o.oid, o.oprcom, o.oprnegate) and oprcode <> 0
            ) as functions
        from pg_operator o where o.oprnamespace in (select oid from schemas)
    ) o) as operators,
    array(select to_json(c) from (
        select castsource::int8 as source, casttarget::int8 as target, castcontext as context,
            case when oid < 16384 then 0 else castfunc::int8 end as function
        from pg_cast
    ) c) as casts
)
-- A SQL_ASCII database can hold bytes that are no UTF-8; they must not fail the whole load.
select convert_to(
    to_json(document)::text,
    case getdatabaseencoding() when 'SQL_ASCII' then 'SQL_ASCII' else 'UTF8' end)
from document
