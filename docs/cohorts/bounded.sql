select date_trunc('week', u.signed_up)::date as cohort,
       (a.day - u.signed_up) / 7 as week,
       count(distinct u.id) as active
from users u
join activity a on a.user_id = u.id
where u.signed_up >= '2026-01-05' and u.signed_up < '2026-02-02'
  and a.day >= '2026-01-05' and a.day < '2026-02-16'
group by 1, 2
order by 1, 2
