package cursor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
)

// ParseID parses an id. For invalid text it returns 0, which is never an id.
func ParseID(text string) int64 {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 0 {
		return 0
	}
	return id
}

// ParseIDs returns the ids of messages in ascending order, each once.
func ParseIDs(texts []string) (ids []int64, err error) {
	for _, text := range texts {
		id := ParseID(text)
		if id == 0 {
			return nil, errs.New(errs.ErrInvalid, "%.64q is not a message's id", text)
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Parse returns the id in a page's cursor, or 0 for the first page.
func Parse(cursor string) (int64, error) {
	id := ParseID(cursor)
	if cursor != "" && id == 0 {
		return 0, errs.New(errs.ErrInvalid, "the cursor %.64q did not come from an earlier page", cursor)
	}
	return id, nil
}

// ParsePosition returns where a page of a log begins: at the cursor, or else at a time, or else at the newest.
func ParsePosition(cursor string, before time.Time, log string) (p record.LogPosition, err error) {
	if cursor == "" {
		return record.LogPosition{At: cmp.Or(before, time.Now().AddDate(1, 0, 0))}, nil
	}
	var micros int64
	_, err = fmt.Sscanf(cursor, "%17d-%d", &micros, &p.ID)
	p.At = time.UnixMicro(micros)
	if err != nil || micros < 0 || p.ID < 0 || FormatPosition(p) != cursor {
		return p, errs.New(errs.ErrInvalid, "the cursor %.64q is not one that %s gave", cursor, log)
	}
	return p, nil
}

// FormatPosition returns the cursor for [ParsePosition]. It is empty for the zero position, which is the end of the log.
func FormatPosition(p record.LogPosition) string {
	if p.ID == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", p.At.UnixMicro(), p.ID)
}
