-- +goose Up

-- The names of a queue's declared fields, for when no channel file has the queue any more.
ALTER TABLE sluice.queue ADD COLUMN fields text[] NOT NULL DEFAULT '{}';

-- A node replaces these when it loads the queue. Until then the newest messages supply them.
UPDATE sluice.queue q SET fields = ARRAY(
	SELECT DISTINCT json_object_keys(nullif(m.fields, '')::json)
	FROM (SELECT fields FROM sluice.message WHERE queue_id = q.id ORDER BY id DESC LIMIT 1000) m ORDER BY 1);

-- The node's last reload, if that was refused.
ALTER TABLE sluice.node ADD COLUMN refused_reload jsonb;

-- Leads from a message to those that it handed over.
CREATE INDEX message_successors ON sluice.message (parent_id, received_at) WHERE parent_id <> 0;
