package repository_test

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// The tests' databases have the locale C, in which PostgreSQL's lower() changes only A to Z.
func TestFoldIgnoresCaseAndSpaces(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	open(t, url)
	conn := connect(t, url)
	fold := func(text string) (folded string) {
		must(t, conn.QueryRow(t.Context(), `SELECT sluice.fold($1)`, text).Scan(&folded))
		return folded
	}
	for text, want := range map[string]string{
		"": "", "ORD-1": "ord-1", " ORD-1\r\n": "ord-1", "\tA": "a", "\u202aORD-1\u00a0\u202c": "ord-1", "Ann \u3000 Smith": "ann smith",
		"MÜLLER": "müller", "MU\u0308LLER": "müller", "Groß": "gross", "GROẞ": "gross", "ΟΔΟΣ": "οδοσ", "οδος": "οδοσ",
		"İZMİR": "izmir", "Işık": "işik", "山田 太郎": "山田 太郎", `50%_\`: `50%_\`,
	} {
		if got := fold(text); got != want {
			t.Errorf("%q is folded to %q, want %q", text, got, want)
		}
	}
	var upper strings.Builder
	for r := rune(0xc0); r < 0x590; r++ {
		if unicode.IsUpper(r) {
			upper.WriteRune(r)
		}
	}
	if got, want := fold(upper.String()), fold(strings.ToLower(upper.String())); got != want {
		t.Errorf("capital letters are folded to\n%s\nand small ones to\n%s", got, want)
	}
}

func TestMessagesOfTheFirstReleaseAreFoundInAnyCase(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	migrateToFirstRelease(t, url)
	conn := connect(t, url)
	exec(t, conn, `INSERT INTO sluice.queue (channel, name) VALUES ('c', 'q'); INSERT INTO sluice.total (queue_id) VALUES (1)`)
	addProcessed(t, conn, []time.Time{second(0)})
	exec(t, conn, `
		UPDATE sluice.message SET source = 'in', source_id = 'Sqs-Ä1 ', fields = '{"name":"Müller  "}';
		INSERT INTO sluice.field VALUES (1, 1, 'name', 'Müller  ');
		INSERT INTO sluice.arrival VALUES (1, now() + interval '1h', 1, false, 'in', 'Sqs-Ä1 ')`)
	db := open(t, url)

	for term, want := range map[string]record.Match{"MÜLLER": record.MatchedField, "\u00a0sqs-ä1": record.MatchedSourceID} {
		hits, err := search.ByTerm(t.Context(), db, term, 10)
		must(t, err)
		if len(hits) != 1 || hits[0].Matched != want {
			t.Errorf("%q finds %+v", term, hits)
		}
	}
	if ids, _ := scanAll(t, db, search.Scan{Filter: record.Filter{Fields: map[string]string{"name": "müller"}}, Limit: 10}); !slices.Equal(ids, []int64{1}) {
		t.Errorf("the filter finds %v", ids)
	}
	known, err := messages.KnownSourceIDs(t.Context(), db, 1, "in", []string{"Sqs-Ä1 ", "Sqs-Ä1", "sqs-ä1 "}, time.Now())
	must(t, err)
	if len(known) != 1 || known["Sqs-Ä1 "] != 1 {
		t.Errorf("the duplicates are %v", known)
	}

	exec(t, conn, `INSERT INTO sluice.job (queue_id, request) VALUES (1, '{"action": "purge", "ids": [1]}')`)
	runJob(t, db)
	var fields, live int
	must(t, conn.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM sluice.field), count(*) FROM sluice.known_id WHERE stored`).Scan(&fields, &live))
	if fields != 0 || live != 0 {
		t.Errorf("a purge left %d fields and %d source ids", fields, live)
	}
}

func TestSourceIDsThatDifferInCaseOrSpacesAreNotDuplicates(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	// One message, several, and enough bytes for COPY each take another statement.
	for _, c := range []struct {
		ids  []string
		size int
	}{{[]string{"ab"}, 1}, {[]string{"AB"}, 1}, {[]string{"Ab", "ab ", "ab"}, 1}, {[]string{"aB", " ab"}, 1 << 20}, {[]string{"aB"}, 1}} {
		in := &messages.Insert{Queue: lease.Queue}
		for _, id := range c.ids {
			in.Messages = append(in.Messages, &record.Message{
				ReceivedAt: time.Now(), Sender: "in", SourceID: id, RememberUntil: time.Now().Add(time.Hour),
				Body: make([]byte, c.size), Progress: record.Progress{State: record.Queued},
			})
		}
		must(t, messages.Store(t.Context(), db, in))
	}
	wantCounts(t, db, lease.Queue, record.Counts{Queued: 6, Bytes: 4 + 2<<20})
	hits, err := search.ByTerm(t.Context(), db, "ab", 10)
	must(t, err)
	if len(hits) != 6 {
		t.Errorf("the search finds %d messages, want 6", len(hits))
	}
}
