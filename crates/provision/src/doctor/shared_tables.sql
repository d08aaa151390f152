-- Follows readable.sql: the tables with no policy that are readable, themselves or through a view, and
-- whether a column is named after tenants. A view outside the schema $2 may filter by itself.
, reached (holder, relation) as (
  select holder, relation from readable
  union
  select holder, refobjid
  from reached join relations v on v.oid = relation
  join pg_rewrite w on w.ev_class = v.oid and w.ev_type = '1'
  join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_class'::regclass)
  where v.nspname = $2::text or pg_get_ruledef(w.oid) !~ 'current_setting' and not exists (
    select from pg_depend d where (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_proc'::regclass))
)
select distinct jsonb_build_array(
  case when holder <> 0 then pg_get_userbyid(holder) end,
  jsonb_build_object('schema', nspname, 'name', relname, 'quoted', r.oid::regclass::text),
  exists (select from pg_attribute where attrelid = r.oid and not attisdropped and attname ~* 'tenant'))::text
from reached join relations r on r.oid = relation
where relkind in ('r', 'p') and not relrowsecurity and r.oid not in (select polrelid from pg_policy)
  and not exists (select from pg_class where oid = r.oid and relispartition)
  -- Such as the key of hashes.
  and coalesce(obj_description(r.oid, 'pg_class'), '') !~ '^pgleash provision:'
order by 1
