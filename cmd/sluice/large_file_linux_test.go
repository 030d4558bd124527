package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func queryText(t *testing.T, conn *pgx.Conn, sql string) (text string) {
	t.Helper()
	requireNoError(t, conn.QueryRow(t.Context(), sql).Scan(&text))
	return text
}

func TestKillsDuringALargeFileStoreEachRowAndTheSummaryOnce(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const rows, kills = 100_000, 8
	channels, inbox := fileChannel(t, `- {name: rows, type: split, by: csv, on_complete: reports/summaries}
- {name: store, type: queue, mode: batch}
- {name: wanted, type: filter, keep: '.kind != "skip"'}
- {name: check, type: transform, jq: 'if .kind == "bad" then error("bad") else . end'}
`)
	addChannel(t, channels, "reports", "name: reports\ndevices:\n- {name: summaries, type: queue}\n")
	file := []byte("id,kind\n")
	for i := range rows {
		file = fmt.Appendf(file, "%d,%s\n", i, map[int]string{1: "bad", 2: "skip", 3: "skip"}[i%1000])
	}
	requireNoError(t, os.WriteFile(filepath.Join(inbox, "large.csv"), file, 0o600))
	database := pgtest.URL(t)
	conn := connectTo(t, database)

	// The kills are spread over the storing and the processing. Each row counts once for each.
	random := rand.New(rand.NewPCG(15, 15))
	killsWhileStoring := 0
	for n := range kills {
		p := serveCapped(t, nil, channels, database)
		due := (n*2*rows + random.IntN(2*rows)) / kills * n / (kills - 1)
		var stored, ended int
		enginetest.Eventually(t, func() error {
			const sql = `SELECT (SELECT coalesce(sum(stored), 0) FROM sluice.split), (SELECT coalesce(sum(earlier + 1), 0) FROM sluice.outcome)`
			requireNoError(t, conn.QueryRow(t.Context(), sql).Scan(&stored, &ended))
			if stored+ended <= due {
				return fmt.Errorf("%d rows are stored and %d have ended, and the kill is due at %d", stored, ended, due)
			}
			return nil
		})
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		p.kill()
		if _, err := os.Stat(filepath.Join(inbox, "done", "large.csv")); err != nil {
			killsWhileStoring++
		}
	}
	if killsWhileStoring == 0 {
		t.Error("no kill came while the file was being stored")
	}

	p := serveCapped(t, nil, channels, database)
	p.awaitQueue("store", counts{Processed: rows - 300 + 1, Filtered: 200, Errored: 100})
	awaitFile(t, filepath.Join(inbox, "done", "large.csv"), len(file))
	const summaries = `FROM sluice.message WHERE queue_id = (SELECT id FROM sluice.queue WHERE name = 'summaries')`
	enginetest.Eventually(t, func() error {
		got := queryText(t, conn, `SELECT coalesce(string_agg(convert_from(body, 'UTF8'), ' '), '') `+summaries)
		trace := queryText(t, conn, `SELECT replace(trace_id::text, '-', '') FROM sluice.message ORDER BY id LIMIT 1`)
		if want := `{"parts":100000,"processed":99700,"filtered":200,"errored":100,"file_name":"large.csv","trace_id":"` + trace + `"}`; got != want {
			return fmt.Errorf("the summaries are %s, want %s", got, want)
		}
		return nil
	})
	misplaced := queryText(t, conn, `SELECT count(*) FILTER (WHERE convert_from(body, 'UTF8')::json ->> 'id' <> (n - 1)::text) || ' of ' || count(*)
		FROM (SELECT body, row_number() OVER (ORDER BY id) AS n FROM sluice.message WHERE source_id LIKE '%#%') m`)
	traces := queryText(t, conn, `SELECT count(DISTINCT trace_id)::text FROM sluice.message`)
	if misplaced != "0 of 100000" || traces != "1" {
		t.Errorf("%s rows are out of place, in %s traces", misplaced, traces)
	}
}

func TestTheNightlyRecipeLoadsAGermanFileIntoPostgreSQL(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	channels := t.TempDir()
	inbox := t.TempDir()
	for _, name := range []string{"prices", "reports"} {
		text, err := os.ReadFile("../../examples/recipes/" + name + ".yaml")
		requireNoError(t, err)
		addChannel(t, channels, name, strings.Replace(string(text), "folder: /srv/inbox", "settle: 100ms\n    folder: "+inbox, 1))
	}
	shop := pgtest.URL(t)
	conn := connectTo(t, shop)
	_, err := conn.Exec(t.Context(), `
		CREATE TABLE prices (sku text PRIMARY KEY, name text, price numeric);
		CREATE TABLE loads (trace_id text PRIMARY KEY, file_name text, total int, errored int)`)
	requireNoError(t, err)
	const file = "Artikel;Name;Preis\r\n007;M\xfcller \x80;1.234,50\r\n008;\"a;b\";2\r\n009;c;auf Anfrage\r\n;;\r\n"
	requireNoError(t, os.WriteFile(filepath.Join(inbox, "Preise März.CSV"), []byte(file), 0o600))

	serveCapped(t, []string{"SHOP_URL=" + shop}, channels, pgtest.URL(t))
	enginetest.Eventually(t, func() error {
		got := queryText(t, conn, `SELECT concat(
			(SELECT string_agg(concat_ws('|', sku, name, price), ' ' ORDER BY sku) FROM prices), ' / ',
			(SELECT string_agg(concat_ws('|', file_name, total, errored), ' ') FROM loads))`)
		if got != "007|Müller €|1234.50 008|a;b|2 / Preise März.CSV|3|1" {
			return fmt.Errorf("the tables have %s", got)
		}
		return nil
	})
}

// workbookBomb returns a small file that unpacks to more than the memory cap.
func workbookBomb(t *testing.T) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	part, err := archive.Create("xl/workbook.xml")
	requireNoError(t, err)
	spaces := bytes.Repeat([]byte(" "), 1<<20)
	for range 1100 {
		_, err = part.Write(spaces)
		requireNoError(t, err)
	}
	requireNoError(t, archive.Close())
	return file.Bytes()
}

func TestFilesThatWouldExpandAreRefusedWithinTheCap(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	entities := `<!DOCTYPE a [<!ENTITY e0 "ha">`
	for i := range 30 {
		entities += fmt.Sprintf(`<!ENTITY e%d "&e%d;&e%[2]d;&e%[2]d;&e%[2]d;">`, i+1, i)
	}
	entities += `]><a><b>&e30;</b></a>`
	var wideHeader []string
	for i := range 256 {
		wideHeader = append(wideHeader, fmt.Sprintf("c%04000d", i))
	}
	const xml, readsXML = "type: split, by: xml, element: b", `type: filter, keep: 'xpath("//b")'`
	for name, c := range map[string]struct{ device, file, reason string }{
		"entities in a split":   {xml, entities, "use no entity that a DTD declares"},
		"entities in xpath":     {readsXML, entities, "use no entity that a DTD declares"},
		"entities in a convert": {"type: convert, from: xml, to: json", entities, "use no entity that a DTD declares"},
		"deep XML in a split":   {xml, strings.Repeat("<a>", 30<<20), "nested deeper than the limit"},
		"deep XML in xpath":     {readsXML, strings.Repeat("<a>", 1<<20), "nested deeper than the limit"},
		"deep JSON":             {"type: split", strings.Repeat("[", 90<<20), "nested deeper than the limit"},
		"a zip bomb":            {"type: split, by: xlsx", string(workbookBomb(t)), "limit"},
		"repeated names": {
			"type: split, by: csv", strings.Join(wideHeader, ",") + strings.Repeat("\n1"+strings.Repeat(",", 255), 4000), "times as large",
		},
	} {
		t.Run(name, func(t *testing.T) {
			channels, inbox := fileChannel(t, "- {name: read, "+c.device+"}\n- {name: store, type: queue}")
			requireNoError(t, os.WriteFile(filepath.Join(inbox, "file"), []byte(c.file), 0o600))
			p := serveCapped(t, nil, channels, pgtest.URL(t))
			p.await(counts{Errored: 1})
			p.wantFileError(c.reason)
		})
	}
}

func TestAFilesTraceAndTheAPIGiveTheCountsOfAllItsRows(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p, inbox := serveFileWithOneBadRow(t)
	awaitFile(t, filepath.Join(inbox, "done", "März <1>.csv"), len(fileWithOneBadRow))
	var listed struct {
		Files []struct {
			ID                 string
			TraceID            string `json:"trace_id"`
			Processed, Errored int
		}
	}
	p.call(http.MethodGet, store+"/files", "", &listed)
	if len(listed.Files) != 1 || listed.Files[0].Processed != 1500 || listed.Files[0].Errored != 1 {
		t.Fatalf("the files are %+v", listed)
	}
	var trace struct{ Where string }
	p.call(http.MethodGet, "/api/v1/traces/"+listed.Files[0].TraceID, "", &trace)
	if !strings.HasPrefix(trace.Where, "It was split into 1501 parts in orders/store: 1 errored, 1500 processed. Message 1502 failed at check") {
		t.Errorf("the trace says %q", trace.Where)
	}
	var total json.RawMessage
	p.call(http.MethodGet, store+"/messages/count?split="+listed.Files[0].ID, "", &total)
	if !strings.Contains(string(total), `"count":1501`) {
		t.Errorf("the filter counts %s", total)
	}
}

var fileWithOneBadRow = "name,qty\n" + strings.Repeat("Zo\xeb,1\n", 1500) + "Ann,many\n"

func serveFileWithOneBadRow(t *testing.T) (p *process, inbox string) {
	channels, inbox := fileChannel(t, `- {name: rows, type: split, by: csv, charset: windows-1252}
- {name: store, type: queue, mode: batch}
- {name: check, type: transform, jq: '.qty |= tonumber'}
`)
	requireNoError(t, os.WriteFile(filepath.Join(inbox, "März <1>.csv"), []byte(fileWithOneBadRow), 0o600))
	p = serveCapped(t, nil, channels, pgtest.URL(t))
	p.await(counts{Processed: 1501, Errored: 1})
	return p, inbox
}
