-- +goose Up

-- Older versions masked secrets when a message was shown, and stored no mark. The messages up
-- to this id have still to be checked for secrets. Until then, whatever a device may have
-- written to them counts as restricted.
ALTER TABLE sluice.queue ADD unreviewed bigint NOT NULL DEFAULT 0;

UPDATE sluice.queue q SET unreviewed = coalesce((SELECT id FROM sluice.message WHERE queue_id = q.id ORDER BY id DESC LIMIT 1), 0);
