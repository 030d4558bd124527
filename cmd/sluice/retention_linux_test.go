package main

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestPurgingWorksWithAPublicationOfAllTables(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	d := newOwnedDatabase(t, pgtest.URL(t))
	d.exec(`CREATE PUBLICATION everything FOR ALL TABLES`)
	defer d.exec(`DROP PUBLICATION everything`)
	p := serveCapped(t, nil, writeChannel(t, "name: orders\ndevices:\n  - {name: store, type: queue, dedup: {key: .id, window: 1s}}\n"), d.url,
		"--retention", "1s", "--maintenance", "@every 1s")
	d.exec(`INSERT INTO sluice.handed VALUES (now() - interval '1 year', 1, 1, 1); DELETE FROM sluice.handed`)
	p.sendBody(`{"id": 1}`)
	d.await(`NOT EXISTS (SELECT FROM sluice.message) AND NOT EXISTS (SELECT FROM sluice.arrival) AND NOT EXISTS (SELECT FROM sluice.tally)`)
	p.await(counts{})
	p.wantNoDatabaseFailure()
}

func TestAnUnhandledErrorIsKeptBeyondTheServersRetention(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const failing = `  - {name: check, type: filter, keep: 'if .ok then true else error("not ok") end'}` + "\n"
	d := newOwnedDatabase(t, pgtest.URL(t))
	channels := writeChannel(t, bareChannel+failing)
	own := "name: other\ndevices:\n  - {name: store, type: queue, retention: {errored: 7d}}\n" + failing
	if err := os.WriteFile(filepath.Join(channels, "other.yaml"), []byte(own), 0o600); err != nil {
		t.Fatal(err)
	}
	p := serveCapped(t, nil, channels, d.url, "--maintenance", "@every 1s")
	p.sendBody(`{"ok": false}`)
	p.sendBody(`{"ok": true}`)
	p.wantStatus(http.StatusCreated, http.MethodPost, "/api/v1/channels/other/queues/store/messages", `{"ok": false}`)
	d.await(`sum(earlier + 1) IS NOT DISTINCT FROM 3 FROM sluice.outcome`)
	age := func() {
		d.exec(`UPDATE sluice.message SET received_at = received_at - interval '31 days'; UPDATE sluice.outcome SET settled_at = settled_at - interval '31 days'`)
	}
	age()
	d.await(`count(*) = 1 FROM sluice.message`)
	d.exec(`DELETE FROM sluice.maintenance`)
	d.await(`count(*) = 2 FROM sluice.maintenance`)
	p.await(counts{Errored: 1})

	type kept struct{ State, For, From string }
	var settings struct{ Retention []kept }
	p.call(http.MethodGet, store+"/settings", "", &settings)
	if !slices.Contains(settings.Retention, kept{"errored", "", "server"}) {
		t.Errorf("the settings give %v", settings.Retention)
	}

	p.wantStatus(http.StatusAccepted, http.MethodPost, store+"/actions", `{"action": "shelve", "filter": {"state": "errored"}}`)
	p.await(counts{Shelved: 1})
	age()
	p.await(counts{})
}
