package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// fileChannel returns a channel that reads a new folder, and has the given devices after its source.
func fileChannel(t *testing.T, devices string) (channels, inbox string) {
	inbox = t.TempDir()
	source := fmt.Sprintf("- {name: inbox, type: file-read, folder: '%s', settle: 100ms, poll: 20ms}\n", inbox)
	return writeChannel(t, "name: orders\ndevices:\n"+source+devices), inbox
}

func awaitFile(t *testing.T, path string, size int) {
	t.Helper()
	enginetest.Eventually(t, func() error {
		info, err := os.Stat(path)
		if err == nil && info.Size() != int64(size) {
			return fmt.Errorf("%s has %d bytes, want %d", path, info.Size(), size)
		}
		return err
	})
}

// wantFileError checks that the queue has one errored message, whose reason has the given text.
func (p *process) wantFileError(text string) {
	p.t.Helper()
	var page struct{ Messages []struct{ Reason string } }
	p.call(http.MethodGet, store+"/messages?state=errored", "", &page)
	if len(page.Messages) != 1 || !strings.Contains(page.Messages[0].Reason, text) {
		p.t.Errorf("the errors are %+v, want one with %q", page.Messages, text)
	}
}

func (p *process) fetchPage(path string) string {
	p.t.Helper()
	response, err := p.request(http.MethodGet, path, "")
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		p.t.Fatalf("GET %s: %s, %v", path, response.Status, err)
	}
	return string(body)
}

func TestAStalledUploadIsReadWhole(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const rows = 30000
	var csv strings.Builder
	csv.WriteString("id,name\n")
	for i := range rows {
		fmt.Fprintf(&csv, "%d,customer %d\n", i, i)
	}
	text := csv.String()
	half := csv.Len() / 2

	channels, inbox := fileChannel(t, "- {name: rows, type: split, by: csv}\n- {name: store, type: queue, mode: batch}")
	p := serveCapped(t, nil, channels, pgtest.URL(t))
	path := filepath.Join(inbox, "customers.csv")
	writer := exec.CommandContext(t.Context(), "tee", path)
	upload, err := writer.StdinPipe()
	requireNoError(t, err)
	requireNoError(t, writer.Start())
	_, err = io.WriteString(upload, text[:half])
	requireNoError(t, err)
	awaitFile(t, path, half)

	// A file that was written after the stall began has settled, so the upload has too.
	requireNoError(t, os.WriteFile(filepath.Join(inbox, "later.csv"), []byte("id\n1\n"), 0o600))
	awaitFile(t, filepath.Join(inbox, "done", "later.csv"), 5)
	p.await(counts{Processed: 2}) // the file and its row

	_, err = io.WriteString(upload, text[half:])
	requireNoError(t, err)
	requireNoError(t, upload.Close())
	requireNoError(t, writer.Wait())
	p.await(counts{Processed: rows + 3})
}

func TestAFileThatGrowsWhileTheServerIsDownIsErrored(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	channels, inbox := fileChannel(t, "- {name: store, type: queue}")
	database := pgtest.URL(t)
	p := serveCapped(t, nil, channels, database)
	requireNoError(t, os.WriteFile(filepath.Join(inbox, "a.csv"), []byte("ha"), 0o600))
	p.await(counts{Processed: 1})
	awaitFile(t, filepath.Join(inbox, "done", "a.csv"), 2)
	p.signal(os.Interrupt)
	p.wantExit(0)

	// A writer on another machine follows its open file to done.
	requireNoError(t, os.WriteFile(filepath.Join(inbox, "done", "a.csv"), []byte("half"), 0o600))
	p = serveCapped(t, nil, channels, database)
	p.await(counts{Processed: 1, Errored: 1})
	p.wantFileError(`"a.csv" changed after it was taken`)
	awaitFile(t, filepath.Join(inbox, "failed", "a.csv"), 4)
}

func TestAFileAboveTheLimitIsAnErroredMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, mode := range []string{"regular", "synchronous"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			channels, inbox := fileChannel(t, "- {name: store, type: queue, mode: "+mode+", alerts: [{when: open_errors}]}")
			p := serveCapped(t, nil, channels, pgtest.URL(t))
			const size = memoryCap + 1
			large, err := os.Create(filepath.Join(inbox, "large.csv"))
			requireNoError(t, err)
			requireNoError(t, large.Truncate(size))
			requireNoError(t, large.Close())
			requireNoError(t, os.WriteFile(filepath.Join(inbox, "small.csv"), []byte("1"), 0o600))

			awaitFile(t, filepath.Join(inbox, "failed", "large.csv"), size)
			p.await(counts{Processed: 1, Errored: 1})
			p.wantFileError(fmt.Sprintf(`"large.csv" has %d bytes, and the server's --max-body is`, size))
			p.awaitLog("alert.opened")

			// The error is at the source, which must not be mistaken for a device that an edit has removed.
			var page struct{ Messages []struct{ ID string } }
			p.call(http.MethodGet, store+"/messages?state=errored", "", &page)
			html := p.fetchPage("/messages/" + page.Messages[0].ID)
			if !strings.Contains(html, "This message has no body") || strings.Contains(html, `id="gone"`) {
				t.Errorf("the message's page is:\n%s", html)
			}
			if stranded := p.fetchPage("/api/v1/stranded"); strings.Contains(stranded, "inbox") {
				t.Errorf("the message counts as stranded: %s", stranded)
			}
		})
	}
}

func TestARenamedChannelKeepsItsClaimedFiles(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	channels, inbox := fileChannel(t, "- {name: store, type: queue}")
	path := filepath.Join(channels, "orders.yaml")
	text, err := os.ReadFile(path)
	requireNoError(t, err)
	named := func(head string) []byte { return []byte(strings.Replace(string(text), "name: orders", head, 1)) }
	database := pgtest.URL(t)
	requireNoError(t, os.WriteFile(path, named("name: sales"), 0o600))
	serveCapped(t, nil, channels, database).kill()

	claim := filepath.Join(inbox, ".sluice", "sales", "1")
	requireNoError(t, os.MkdirAll(claim, 0o700))
	requireNoError(t, os.WriteFile(filepath.Join(claim, "a.csv"), []byte("1"), 0o600))
	requireNoError(t, os.WriteFile(path, named("name: orders\nrenamed_from: sales"), 0o600))
	serveCapped(t, nil, channels, database).await(counts{Processed: 1})
}
