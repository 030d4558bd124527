package replay_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestDestinationsThatRecordLittle(t *testing.T) {
	t.Parallel()
	w := world{url: pgtest.URL(t), kinds: builtin.Kinds()}
	channel := fmt.Sprintf(`
name: books
devices:
  - {name: store, type: queue}
  - {name: keep, type: file-write, path: '%s/all.txt', append: true}
  - {name: check, type: postgres, url: %[2]q, statement: 'SELECT 1 WHERE 1 / $1::int > 0', params: [.n], no_row: filter}
  - {name: next, type: queue}
  - {name: look, type: postgres, url: %[2]q, statement: 'SELECT 7 AS n', into: meta.row}
  - {name: use, type: transform, jq: '{row: $meta.row}'}
`, t.TempDir(), w.url)
	node := enginetest.Start(t, enginetest.Setup{URL: w.url, Channels: []string{channel}, Kinds: w.kinds})
	store := node.MustQueue(t, "books", "store")
	for n := range 3 {
		enginetest.Enqueue(t, store, "", fmt.Sprintf(`{"n": %d}`, n))
	}
	enginetest.AwaitCounts(t, store, repository.Counts{Processed: 1, Filtered: 1, Errored: 1})
	enginetest.AwaitCounts(t, node.MustQueue(t, "books", "next"), repository.Counts{Processed: 1})

	r := w.report(t, channel)
	wantGroups(t, r.Differences)
	wantGroups(t, r.Skipped, "1 next : the reply to look was not kept")

	r = w.report(t, strings.Replace(channel, "1 / $1", "$1", 1), "--queue", "store")
	wantGroups(t, r.Differences, "2 store sent: check would be sent something else")
	wantGroups(t, r.Skipped, "1 store : the request that check refused was not recorded, so the edit may have mended it")

	r = w.report(t, strings.Replace(channel, "all.txt", "other.txt", 1), "--state", "processed")
	wantGroups(t, r.Differences, "1 store sent: keep would be sent something else")
	r = w.report(t, regexp.MustCompile(`.*file-write.*\n`).ReplaceAllString(channel, ""), "--state", "processed")
	wantGroups(t, r.Differences, "1 store sent: keep would no longer be sent it")
}

func TestLargeMessagesAreReadAFewAtATime(t *testing.T) {
	t.Parallel()
	const channel = "name: large\ndevices: [{name: store, type: queue}]"
	node := enginetest.Start(t, enginetest.Setup{Channels: []string{channel}})
	store := node.MustQueue(t, "large", "store")
	for range 3 {
		enginetest.Enqueue(t, store, "", strings.Repeat("x", 4<<20))
	}
	enginetest.AwaitCounts(t, store, repository.Counts{Processed: 3})

	db, err := repository.OpenReader(t.Context(), node.Setup.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	stretches, err := db.Stretches(t.Context(), "large", repository.Filter{})
	if err != nil {
		t.Fatal(err)
	}
	if page, err := db.Next(t.Context(), &stretches[0], repository.Filter{}); err != nil || len(page) != 2 {
		t.Errorf("the first read has %d messages: %v", len(page), err)
	}
	if r := (world{url: node.Setup.URL}).report(t, channel); r.Same != 3 {
		t.Errorf("%+v", r)
	}
}
