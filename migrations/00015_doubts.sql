-- +goose Up

-- What a message has met at its present device, as JSON. It is null until a try has failed there.
ALTER TABLE sluice.pending ADD COLUMN doubt text;

-- A message that is being sent ahead of earlier ones, to learn whether a device
-- works. The row is written before the send, and stays until the message is
-- known not to have arrived, or the earlier ones are errored.
CREATE TABLE sluice.probe (
    queue_id   integer NOT NULL,
    message_id bigint NOT NULL,
    -- The first of the earlier messages, and their key, which is empty for all keys.
    first_id   bigint NOT NULL,
    key        text COLLATE "C" NOT NULL,
    device     text NOT NULL,
    -- Empty while the send is under way, and then 'passed' or 'unanswered'.
    outcome    text NOT NULL,
    PRIMARY KEY (queue_id, message_id)
);
