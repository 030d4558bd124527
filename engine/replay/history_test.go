package replay_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// stripTypedFields rewrites the history of the message $1 as schema 7 stored
// it, without the typed fields of its steps and of their exchanges.
const stripTypedFields = `
	UPDATE sluice.outcome SET history = (
		SELECT string_agg(
			((line::jsonb - '{k,next,parts,gave_up,program_failed,continues}'::text[]) #- '{x,p}' #- '{x,c}' #- '{x,no_body}')::text || E'\n',
			'' ORDER BY n)
		FROM unnest(string_to_array(history, E'\n')) WITH ORDINALITY AS step (line, n)
		WHERE line <> '')
	WHERE id::text = $1
	RETURNING history`

func TestAHistoryWithoutTypedFieldsIsNotCompared(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	const channel = `
name: upgraded
devices:
  - {name: store, type: queue}
  - {name: erp, type: http-send, url: PARTNER/orders}
`
	f := fixture{partner: partner(t), kinds: builtin.Kinds()}
	node := enginetest.Start(t, enginetest.Setup{Channels: []string{f.text(channel)}, Kinds: f.kinds})
	f.url = node.Setup.URL
	store := node.MustQueue(t, "upgraded", "store")
	oldID := enginetest.Enqueue(t, store, "", `{"id":"old"}`)
	enginetest.Enqueue(t, store, "", `{"id":"new"}`)
	enginetest.AwaitCounts(t, store, record.Counts{Processed: 2})
	if r := f.report(t, channel); r.Same != 2 {
		t.Fatalf("with both histories typed: %+v", r)
	}

	conn, err := pgx.Connect(t.Context(), f.url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	var history string
	err = conn.QueryRow(t.Context(), stripTypedFields, oldID).Scan(&history)
	if err != nil {
		t.Fatal(err)
	}
	steps := record.Steps(history)
	if len(steps) != 1 || steps[0].Kind != record.Untyped || steps[0].Device != "erp" {
		t.Fatalf("the stripped history is %s", history)
	}

	const skipped = "1 store : an earlier version of Sluice recorded its history"
	r := f.report(t, channel)
	wantGroups(t, r.Skipped, skipped)
	if r.Same != 1 || r.Different != 0 || r.NotCompared != 1 || r.Skipped[0].Samples[0].ID != oldID {
		t.Errorf("with an unchanged channel: %+v", r)
	}

	// An edit is reported only for the message whose history is typed.
	r = f.report(t, strings.Replace(channel, "/orders", "/sales", 1))
	wantGroups(t, r.Skipped, skipped)
	wantGroups(t, r.Differences, "1 store sent: erp would be sent something else")
}
