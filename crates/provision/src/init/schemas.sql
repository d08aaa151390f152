-- Each schema but the system's, with what the administrator may grant in it.
with member as (
    select classid, objid from pg_depend where deptype = 'e'
), relation as (
    select c.relnamespace, c.relname, c.relowner,
           c.oid in (select objid from member where classid = 'pg_class'::regclass) as of_extension,
           has_table_privilege(c.oid, 'select with grant option')
               and has_schema_privilege(c.relnamespace, 'usage') as grantable
    from pg_class c
    where c.relkind in ('r', 'p', 'v', 'm', 'f')
), content as (
    select relnamespace,
           bool_and(grantable and not of_extension) as whole,
           array_agg(relname order by relname) filter (where grantable and not of_extension) as grantable,
           array_agg(relname order by relname) filter (where not grantable and not of_extension) as withheld,
           array_agg(distinct relowner) filter (where not of_extension) as owners
    from relation
    group by relnamespace
)
select n.nspname as name,
       n.oid in (select objid from member where classid = 'pg_namespace'::regclass) as of_extension,
       has_schema_privilege(n.oid, 'usage with grant option') as can_grant_usage,
       has_schema_privilege('public', n.oid, 'usage') as open_to_all,
       coalesce(c.whole, true) as whole,
       coalesce(c.grantable, '{}') as grantable,
       coalesce(c.withheld, '{}') as withheld,
       coalesce(creator.own, '{}') as own_creators,
       coalesce(creator.other, '{}') as other_creators
from pg_namespace n
left join content c on c.relnamespace = n.oid
cross join lateral (
    -- Default privileges belong to the role that creates a table, so find who is likely to.
    select array_agg(r.rolname order by r.rolname) filter (where pg_has_role(r.oid, 'usage')) as own,
           array_agg(r.rolname order by r.rolname) filter (where not pg_has_role(r.oid, 'usage')) as other
    from pg_roles r
    where r.rolname !~ '^pg_'
      and (r.oid = n.nspowner
           or r.oid = any (c.owners)
           or r.oid in (select grantee from aclexplode(n.nspacl) where privilege_type = 'CREATE')
           or ((r.rolname = current_user
                or r.oid = (select datdba from pg_database where datname = current_database()))
               and has_schema_privilege(r.oid, n.oid, 'create')))
) creator
where n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
  -- `provision` decides who reads its views and its hash key.
  and coalesce(obj_description(n.oid, 'pg_namespace'), '') !~ '^pgleash provision'
order by n.nspname
