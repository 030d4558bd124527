package search

import "github.com/sluice-engine/sluice/internal/record/layout"

// failedAtSQL returns the ID of the device that an errored or shelved message s of the queue q is listed under.
// sender is an expression for the message's sender.
//
// Some resume points are not devices. A message that its source could not read is listed under that source, and any
// other under the queue.
func failedAtSQL(sender string) string {
	return `CASE
		WHEN s.device = '` + layout.Top + `' THEN coalesce(substring(` + sender + ` FROM '^[-\w]+$'), q.device_id)
		WHEN s.device IN ('', '` + layout.End + `') THEN q.device_id
		ELSE s.device END`
}

// atDeviceSQL returns a condition that the message m, with its progress s and its queue q, is at the device whose
// current or former name is the placeholder name.
func atDeviceSQL(name string) string {
	return `EXISTS (
		SELECT FROM (VALUES (s.device), (CASE WHEN s.state IN ('errored', 'shelved') THEN ` + failedAtSQL("m.source") + ` END)) AS d (id)
		WHERE coalesce(q.device_names -> d.id ? ` + name + `, d.id = ` + name + `) OFFSET 0)`
}
