package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// parseID returns 0, which nothing has as its id, for text that is no id.
func parseID(text string) int64 {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 0 {
		return 0
	}
	return id
}

// parseIDs returns the ids of messages in rising order, each once.
func parseIDs(texts []string) (ids []int64, err error) {
	for _, text := range texts {
		id := parseID(text)
		if id == 0 {
			return nil, refuse(ErrInvalid, "%.64q is not a message's id", text)
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// parseCursor returns the id that a page's cursor holds, or 0 for the first page.
func parseCursor(cursor string) (int64, error) {
	id := parseID(cursor)
	if cursor != "" && id == 0 {
		return 0, refuse(ErrInvalid, "the cursor %.64q did not come from an earlier page", cursor)
	}
	return id, nil
}

// parsePlace returns where a page of a log begins: at the cursor, or else at a time, or else at the newest.
func parsePlace(cursor string, before time.Time, log string) (p repository.Place, err error) {
	if cursor == "" {
		return repository.Place{At: cmp.Or(before, time.Now().AddDate(1, 0, 0))}, nil
	}
	var micros int64
	_, err = fmt.Sscanf(cursor, "%17d-%d", &micros, &p.ID)
	if p.At = time.UnixMicro(micros); err != nil || micros < 0 || p.ID < 0 || formatPlace(p) != cursor {
		return p, refuse(ErrInvalid, "the cursor %.64q is not one that %s gave", cursor, log)
	}
	return p, nil
}

func formatPlace(p repository.Place) string {
	if p.ID == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", p.At.UnixMicro(), p.ID)
}
