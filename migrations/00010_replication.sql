-- +goose Up

-- A published table without a primary key refuses updates and deletes. FULL
-- needs no index, and writes more to the log only where wal_level is logical.
ALTER TABLE sluice.arrival REPLICA IDENTITY FULL;
ALTER TABLE sluice.tally REPLICA IDENTITY FULL;
ALTER TABLE sluice.handed REPLICA IDENTITY FULL;
