-- For each role in $1, every role that it is or can become, and the membership that leads there.
with recursive members (member, role) as (
  select member, roleid from pg_auth_members
  union all
  select datdba, 'pg_database_owner'::regrole::oid from pg_database where datname = current_database()
), reach (role, holder, via) as (
  select oid, oid, null::oid from pg_roles where rolname = any ($1::text[])
  union
  select reach.role, members.role, coalesce(via, members.role) from reach join members on member = holder
)
select json_build_object(
  'role', pg_get_userbyid(role), 'holder', rolname, 'via', pg_get_userbyid(via),
  'powers', array_remove(array[
    case when rolsuper then 'SUPERUSER' end, case when rolbypassrls then 'BYPASSRLS' end,
    case when rolcreaterole then 'CREATEROLE' end, case when rolcreatedb then 'CREATEDB' end,
    case when rolreplication then 'REPLICATION' end], null),
  'connection_limit', rolconnlimit,
  'settings', array(
    select split_part(setting, '=', 1) from pg_db_role_setting, unnest(setconfig) setting
    where setrole = holder and setdatabase in (0, (select oid from pg_database where datname = current_database()))))::text
from reach join pg_roles r on r.oid = holder
order by role, holder, via
