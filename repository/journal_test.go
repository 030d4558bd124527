package repository_test

import (
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

func TestAJournalEntryIsReplacedOnlyAtTheExpectedVersion(t *testing.T) {
	t.Parallel()
	db, later := open(t, pgtest.URL(t)), time.Now().Add(time.Hour)
	entry := func(key, version, replaces string) devicestate.JournalEntry {
		return devicestate.JournalEntry{Key: key, Version: version, Replaces: replaces, Value: []byte(version)}
	}
	write := func(want bool, keepUntil time.Time, entries ...devicestate.JournalEntry) {
		t.Helper()
		if written, err := devicestate.WriteJournal(t.Context(), db, 1, entries, keepUntil); err != nil || written != want {
			t.Errorf("writing %+v gave %t and %v", entries, written, err)
		}
	}
	write(true, later, entry("b", "1", ""))
	write(true, later, entry("b", "1", ""))
	write(false, later, entry("a", "2", ""), entry("b", "2", ""))
	write(true, later, entry("b", "3", "1"))
	write(true, time.Now().Add(-time.Hour), entry("expired", "4", ""), entry("renewed", "4", ""))
	write(true, later, entry("renewed", "5", ""))
	got, err := devicestate.ReadJournal(t.Context(), db, []string{"a", "b", "expired", "renewed"})
	if err != nil || len(got) != 2 || string(got["b"].Value) != "3" || got["renewed"].Version != "5" {
		t.Errorf("read %+v and %v", got, err)
	}
}
