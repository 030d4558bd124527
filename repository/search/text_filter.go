package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/cause"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// maxRespacedBytes is the size of the largest body in which text is also found with other spacing.
const maxRespacedBytes = 4 << 20

// charsetSQL is the name of the charset of the message m in upper case, or null for UTF-8.
const charsetSQL = `upper(CASE
	WHEN substring(m.body FOR 2) = '\xfffe' THEN 'UTF-16LE'
	WHEN substring(m.body FOR 2) = '\xfeff' THEN 'UTF-16BE'
	WHEN strpos(m.meta, '"` + devices.CharsetEntry + `":"') > 0 THEN substring(m.meta FROM '"` + devices.CharsetEntry + `":"([^"]*)')
	WHEN substring(m.body FOR 5) = '<?xml' THEN substring(encode(substring(m.body FOR 100), 'escape') FROM 'encoding *= *.([-\w]+)')
	END)`

// bodyContainsSQL returns a condition that the body of the message m has the bytes text, or their spelling in the
// body's charset. The arguments are placeholders. charsets and spellings are for the results of [charset.Spellings].
func bodyContainsSQL(text, charsets, spellings string) string {
	return `(position(` + text + `::bytea IN ` + fragment.BodySQL + `) > 0 OR EXISTS (
		SELECT FROM (SELECT (` + spellings + `::bytea[])[array_position(` + charsets + `::text[], ` + charsetSQL + `)] AS spelling OFFSET 0) c
		WHERE CASE WHEN spelling IS NOT NULL THEN position(spelling IN ` + fragment.BodySQL + `) > 0 END))`
}

// requiredBytes returns a part of a filter's Contains that each matching body has, however it is spaced.
func requiredBytes(contains []byte) []byte {
	if pasted.Pattern(string(contains), false) == nil {
		return contains
	}
	return []byte(slices.MaxFunc(pasted.Words(string(contains)), func(a, b string) int { return cmp.Compare(len(a), len(b)) }))
}

// keepBodyMatches removes the messages whose bodies do not have the filter's Contains, exactly or with other spacing.
// It keeps those that the filter may not search.
func keepBodyMatches(ctx context.Context, q pg.Querier, queue record.QueueID, f record.Filter, all []record.Summary) ([]record.Summary, error) {
	matches := map[int64]bool{}
	var searched []int64
	for _, m := range all {
		if f.SkipsRestricted && m.Restricted {
			matches[m.ID] = true
		} else {
			searched = append(searched, m.ID)
		}
	}
	pattern := pasted.Pattern(string(f.Contains), false)
	charsets, spellings := charset.Spellings(f.Contains)
	rows, _ := q.Query(ctx, `
		SELECT m.id, exact, CASE WHEN NOT exact AND m.size <= $6 THEN `+fragment.BodySQL+` END, coalesce(`+charsetSQL+`, '')
		FROM unnest($2::bigint[]) AS u (id), LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m,
		LATERAL (SELECT `+bodyContainsSQL("$3", "$4", "$5")+` IS TRUE AS exact OFFSET 0) e`,
		int32(queue), searched, f.Contains, charsets, spellings, maxRespacedBytes)
	var id int64
	var exact bool
	var body []byte
	var charsetName string
	_, err := pgx.ForEachRow(rows, []any{&id, &exact, &body, &charsetName}, func() error {
		matches[id] = exact || pattern.Match(decodedOrRaw(body, charsetName))
		return nil
	})
	return slices.DeleteFunc(all, func(m record.Summary) bool { return !matches[m.ID] }), err
}

// decodedOrRaw returns a body in UTF-8, or as it is if it cannot be decoded.
func decodedOrRaw(body []byte, charsetName string) []byte {
	in, err := charset.Lookup(charsetName)
	if err != nil {
		return body
	}
	text, err := in.Decode(body)
	if err != nil {
		return body
	}
	return text
}

// reasonMatcher returns a function that reports whether a message matches a filter's Reason. That is a part of the
// reason, or a line as Sluice shows it: "DEVICE: REASON" in a list, or "DEVICE CAUSE" in a group of errors.
func reasonMatcher(text string) func(record.Summary) bool {
	contains := textMatcher(text)
	line := strings.Join(pasted.Words(text), " ")
	device, afterDevice, _ := strings.Cut(line, " ")
	// The command line cuts a long reason, and marks that.
	afterDevice = strings.TrimSuffix(afterDevice, "…")
	containsRest := textMatcher(afterDevice)
	return func(m record.Summary) bool {
		if m.Device == record.FromFirstDevice {
			m.Device = string(m.Sender)
		}
		switch {
		case contains(m.Reason):
			return true
		case afterDevice != "" && strings.EqualFold(device, m.Device+":") && containsRest(m.Reason):
			return true
		case !strings.Contains(line, cause.Placeholder) && !strings.EqualFold(device, m.Device):
			return false
		}
		group := cause.Of(m.Reason)
		return line == group || line == m.Device+" "+group
	}
}

// textMatcher returns a function that reports whether its argument contains text, in any letter case and spacing.
func textMatcher(text string) func(string) bool {
	if pattern := pasted.Pattern(text, true); pattern != nil {
		return pattern.MatchString
	}
	lower := strings.ToLower(text)
	return func(s string) bool { return strings.Contains(strings.ToLower(s), lower) }
}
