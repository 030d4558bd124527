-- +goose Up

-- When an entry last gained messages or was repeated. It is null for an entry of one moment.
ALTER TABLE sluice.audit ADD COLUMN last_at timestamptz;
CREATE INDEX audit_last_at ON sluice.audit (last_at, at) WHERE last_at IS NOT NULL;
CREATE INDEX audit_address ON sluice.audit (address, at, id);
CREATE INDEX audit_sqs_message ON sluice.audit (detail, at, id) WHERE action = 'send to SQS';

-- The messages of each audit entry, in blocks of 1,024 ids. Bit n of ids stands for the message block * 1024 + n.
-- There is no foreign key, so that an entry outlives its messages, and retention can delete in bounded steps.
CREATE TABLE sluice.audit_message (
    at       timestamptz NOT NULL,
    entry_id bigint NOT NULL,
    block    bigint NOT NULL,
    -- seen, exported, changed, created, copied or requested
    use      text NOT NULL,
    ids      bit(1024) NOT NULL,
    PRIMARY KEY (at, entry_id, use, block)
);

-- Earlier entries get the messages that their path or detail names.
INSERT INTO sluice.audit_message (at, entry_id, block, use, ids)
SELECT a.at, a.id, m.id / 1024, m.use, bit_or(B'1'::bit(1024) >> (m.id % 1024)::int)
FROM sluice.audit a, LATERAL (
    SELECT substring(a.path FROM '^(?:/api/v1)?/messages/\+?(\d{1,18})(?:/|$)')::bigint, CASE
        WHEN a.outcome <> 'done' THEN 'requested'
        WHEN a.action IN ('download a body', 'download a test case') THEN 'exported'
        WHEN a.action IN ('view a message', 'view a test case', 'try jq on a message') THEN 'seen'
        ELSE 'changed' END
    UNION ALL
    SELECT substring(a.detail FROM '^message (\d{1,18})$')::bigint, 'seen' WHERE a.action = 'view a message'
    UNION ALL
    SELECT substring(a.detail FROM '^message (\d{1,18})(?:,|$)')::bigint, 'created' WHERE a.action = 'send a message'
    UNION ALL
    SELECT substring(a.detail FROM ', an edited copy of message \+?(\d{1,18})$')::bigint, 'copied' WHERE a.action = 'send a message'
    UNION ALL
    -- The list was cut at 200 characters, so the last id of a list of that length may be incomplete.
    SELECT word::bigint, CASE WHEN a.outcome = 'refused' THEN 'requested' ELSE 'exported' END
    FROM substring(a.detail FROM '^\w+: [\d,]+ messages? by id, (.*)$') AS list,
         string_to_table(CASE WHEN length(list) < 200 THEN list ELSE regexp_replace(list, '\S*$', '') END, ' ') AS word
    WHERE a.action = 'export messages' AND word ~ '^\d{1,18}$'
    UNION ALL
    -- A view of a trace showed all of its messages if it had at most 25.
    SELECT unnest(t.ids), 'seen' FROM (
        SELECT ARRAY(
            SELECT id FROM (
                SELECT id, received_at FROM sluice.message
                WHERE trace_id = substring(a.detail FROM '^trace ([0-9a-f]{32})$')::uuid LIMIT 26) first
            WHERE received_at <= a.at) AS ids
        WHERE a.action = 'view a trace' OFFSET 0) t
    WHERE cardinality(t.ids) <= 25
) m (id, use)
WHERE m.id > 0
GROUP BY 1, 2, 3, 4;

CREATE INDEX audit_message_block ON sluice.audit_message (block, at, entry_id);

-- A job that still runs adds its next steps to the entry of the request that started it.
UPDATE sluice.job j SET request = '{"audit_entry":' || json_build_object('At', a.at, 'ID', a.id) || ',' || substr(j.request, 2)
FROM (
    SELECT DISTINCT ON (1) substring(detail FROM '^job (\d{1,18}):')::bigint AS job, at, id FROM sluice.audit
    WHERE action = 'act on messages' ORDER BY 1, at) a
WHERE j.id = a.job AND j.finished_at IS NULL;
