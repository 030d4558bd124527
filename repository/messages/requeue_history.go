package messages

import "github.com/sluice-engine/sluice/internal/record"

// requeueHistorySQL is the history of a requeued message. It adds the entry $5, which is one line of JSON, with
// two more fields of [record.Step]. From says where the message starts. Replaced keeps the final body that a start
// from the top discards, because a destination may have been sent it. The next attempt drops that copy if none was.
//
// The body of an error is stored whole, so only its first megabyte is copied.
const requeueHistorySQL = `history || left($5::text, -2) || CASE
	WHEN resumes THEN ',"from":"` + record.FromResumePoint + `"'
	WHEN body IS NULL OR history = '' THEN ',"from":"` + record.FromReceived + `"'
	ELSE ',"from":"` + record.FromReceived + `","replaced":{"n":' || greatest(full_size, octet_length(body)) || ',"b":"' ||
		replace(encode(CASE WHEN state IN ('errored', 'shelved') THEN substring(body FOR 1048576) ELSE body END, 'base64'), E'\n', '') || '"}'
	END || E'}\n'`
