package repository_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/access"
)

// auditUses returns "actor use" for each use of a message in the audit log, sorted.
func auditUses(t testing.TB, db *repository.DB, message int64) (uses []string) {
	t.Helper()
	future := record.LogPosition{At: time.Now().Add(time.Hour)}
	entries, _, err := access.AuditEntries(t.Context(), db, account.AuditFilter{Message: message}, future, 50)
	must(t, err)
	all, err := access.FirstAuditMessages(t.Context(), db, entries, message, 1)
	must(t, err)
	for _, m := range all {
		i := slices.IndexFunc(entries, func(e account.AuditEntry) bool { return e.ID == m.Entry.ID })
		if m.HasMessage {
			uses = append(uses, entries[i].Actor+" "+string(m.Use))
		}
	}
	slices.Sort(uses)
	return uses
}

func TestAuditEntriesOfSchema7AreFoundByMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	url := pgtest.URL(t)
	migrateToFirstRelease(t, url)
	conn := connect(t, url)
	exec(t, conn, `
		INSERT INTO sluice.queue (channel, name) VALUES ('c', 'q'); INSERT INTO sluice.total (queue_id) VALUES (1);
		INSERT INTO sluice.job (queue_id, request, created_at)
		VALUES (1, '{"action": "purge", "filter": {"state": "processed"}, "note": "\u0000"}', '2020-01-01 01:00Z')`)
	addProcessed(t, conn, []time.Time{second(0), second(1)})
	exec(t, conn, `
		UPDATE sluice.outcome SET settled_at = '2020-01-01 00:30Z';
		INSERT INTO sluice.audit (token, address, actor, action, path, detail, outcome) SELECT '', '', * FROM (VALUES
			('ann', 'view a message', '/messages/148', 'message 148', 'done'),
			('bob', 'view a message', '/channels/c/queues/q/send', 'message 148', 'done'),
			('cy', 'download a body', '/api/v1/messages/148/body', 'message 148, final', 'done'),
			('di', 'skip a message', '/messages/148/skip', 'message 14', 'done'),
			('ed', 'send a message', '/channels/c/queues/q/send', 'message 2000, an edited copy of message 148', 'done'),
			('flo', 'export messages', '/channels/c/queues/q/export', 'csv: 2 messages by id, 148 2000', 'done'),
			('gus', 'export messages', '/channels/c/queues/q/export', 'csv: 1,000 messages by id, `+strings.Repeat("77 ", 66)+`14', 'done'),
			('hal', 'download a body', '/messages/148/body', '', 'refused'),
			('ida', 'download a body', '/messages/99999999999999999999/body', '', 'refused'),
			('jo', 'pause a queue', '/channels/c/queues/q/pause', 'message 148', 'done'),
			('kim', 'act on messages', '/channels/c/queues/q/actions', 'job 1: Purge 2 messages', 'done'),
			('lou', 'view a trace', '/search', (SELECT 'trace ' || replace(trace_id::text, '-', '') FROM sluice.message WHERE id = 2), 'done')) v`)
	db := open(t, url)
	runJob(t, db)
	for message, want := range map[int64][]string{
		148:  {"ann seen", "bob seen", "cy exported", "di changed", "ed copied", "flo exported"},
		2000: {"ed created", "flo exported"},
		77:   {"gus exported"},
		14:   nil,
		1:    {"kim changed"},
		2:    {"kim changed", "lou seen"},
	} {
		if got := auditUses(t, db, message); !slices.Equal(got, want) {
			t.Errorf("message %d has %q, want %q", message, got, want)
		}
	}
}

// BenchmarkAuditByMessage looks up one message in logs of different sizes. Each entry is a list of 50 messages.
func BenchmarkAuditByMessage(b *testing.B) {
	for _, entries := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			url := pgtest.URL(b)
			db := open(b, url)
			auditUses(b, db, 5000) // the plans are made while the tables are empty
			exec(b, connect(b, url), fmt.Sprintf(`
				INSERT INTO sluice.audit (at, actor, token, address, action, path, detail, outcome)
				SELECT now() - n * interval '1s', 'ann', '', '', 'list messages', '/', '', 'done' FROM generate_series(1, %d) n;
				INSERT INTO sluice.audit_message SELECT at, id, id / 100, 'seen', (~B'0'::bit(50))::bit(1024) >> (id %% 100 * 9)::int
				FROM sluice.audit`, entries))
			for b.Loop() {
				if len(auditUses(b, db, 5000)) == 0 {
					b.Fatal("no entry was found")
				}
			}
		})
	}
}
