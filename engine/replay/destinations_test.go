package replay_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/search"
)

func TestDestinationsThatRecordLittle(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts another node, and replays it four times")
	}
	t.Parallel()
	f := fixture{url: pgtest.URL(t), kinds: builtin.Kinds()}
	channel := fmt.Sprintf(`
name: books
devices:
  - {name: store, type: queue}
  - {name: keep, type: file-write, path: '%s/all.txt', append: true}
  - {name: check, type: postgres, url: %[2]q, statement: 'SELECT 1 WHERE 1 / $1::int > 0', params: [.n], no_row: filter}
  - {name: next, type: queue}
  - {name: look, type: postgres, url: %[2]q, statement: 'SELECT 7 AS n', into: meta.row}
  - {name: use, type: transform, jq: '{row: $meta.row}'}
`, t.TempDir(), f.url)
	node := enginetest.Start(t, enginetest.Setup{URL: f.url, Channels: []string{channel}, Kinds: f.kinds})
	store := node.MustQueue(t, "books", "store")
	for n := range 3 {
		enginetest.Enqueue(t, store, "", fmt.Sprintf(`{"n": %d}`, n))
	}
	enginetest.AwaitCounts(t, store, record.Counts{Processed: 1, Filtered: 1, Errored: 1})
	enginetest.AwaitCounts(t, node.MustQueue(t, "books", "next"), record.Counts{Processed: 1})

	r := f.report(t, channel)
	wantGroups(t, r.Differences)
	wantGroups(t, r.Skipped, "1 next : the reply to look was not kept")

	r = f.report(t, strings.Replace(channel, "1 / $1", "$1", 1), "--queue", "store")
	wantGroups(t, r.Differences, "2 store sent: check would be sent something else",
		"1 store request: refused by check, which would now be sent something else")
	wantGroups(t, r.Skipped)

	r = f.report(t, strings.Replace(channel, "all.txt", "other.txt", 1), "--state", "processed")
	wantGroups(t, r.Differences, "1 store sent: keep would be sent something else")
	r = f.report(t, regexp.MustCompile(`.*file-write.*\n`).ReplaceAllString(channel, ""), "--state", "processed")
	wantGroups(t, r.Differences, "1 store sent: keep would no longer be sent it")
}

func TestLargeMessagesAreReadAFewAtATime(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores and reads 12 MB of bodies")
	}
	t.Parallel()
	const channel = "name: large\ndevices: [{name: store, type: queue}]"
	node := enginetest.Start(t, enginetest.Setup{Channels: []string{channel}})
	store := node.MustQueue(t, "large", "store")
	for range 3 {
		enginetest.Enqueue(t, store, "", strings.Repeat("x", 4<<20))
	}
	enginetest.AwaitCounts(t, store, record.Counts{Processed: 3})

	db, err := repository.OpenReader(t.Context(), node.Setup.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	ranges, err := search.IDRanges(t.Context(), db, "large", record.Filter{})
	if err != nil {
		t.Fatal(err)
	}
	if page, err := search.ReadNext(t.Context(), db, &ranges[0], record.Filter{}); err != nil || len(page) != 2 {
		t.Errorf("the first read has %d messages: %v", len(page), err)
	}
	if r := (fixture{url: node.Setup.URL}).report(t, channel); r.Same != 3 {
		t.Errorf("%+v", r)
	}
}
