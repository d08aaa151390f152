-- Format 2 adds reviews.

-- Where each entry stands. `standing` is JSON, and follows from the entry's records.
create table reviews (
  id text primary key,
  standing text not null,
  -- Whose place in the queue it takes, while it waits.
  waits_for text,
  is_announced integer not null,
  seen integer not null,
  last_seen_at integer not null,
  revision integer not null unique
) strict;
create index reviews_waiting on reviews (waits_for) where waits_for is not null;

create table review_records (
  review text not null,
  number integer not null,
  record text not null,
  primary key (review, number)
) strict;
create trigger review_records_stay before update on review_records
begin select raise(abort, 'review records are append-only'); end;
create trigger review_records_remain before delete on review_records
begin select raise(abort, 'review records are append-only'); end;
