package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/sluice-engine/sluice/web/apitype"
)

type importCommand struct {
	Queue queueName `arg:"" help:"The queue, as CHANNEL/QUEUE."`
	File  string    `arg:"" help:"The file of JSON Lines, or - for standard input."`
	Anew  bool      `xor:"run" help:"Also store the messages that were imported before."`
	Label string    `xor:"run" name:"run" placeholder:"NAME" help:"As --anew, but once for each name, so that an interrupted import can be repeated."`
	JSON  bool      `help:"Print JSON."`
	serverFlags
}

func (c *importCommand) Run(p *process) (err error) {
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return fmt.Errorf("cannot read the messages: %w", err)
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil {
		return fmt.Errorf("cannot read the messages: %w", err)
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a folder; name a file of JSON Lines", c.File)
	}
	again := "the same command"
	if c.Anew {
		c.Label = rand.Text()
		again = "the command with --run=" + c.Label + " in place of --anew"
	}
	return c.connect(func(ctx context.Context, api *client) error {
		// This finds a wrong address, token or queue before the upload starts.
		if err := api.get(ctx, c.Queue.path(), nil, new(struct{})); err != nil {
			return err
		}
		var counts apitype.Imported
		var sent int64
		bar := newProgress(p.stderr)
		body := io.TeeReader(file, watcher(func(p []byte) {
			sent += int64(len(p))
			bar.show(sent, info.Size(), fmt.Sprintf("%.1f MB sent", float64(sent)/(1<<20)))
		}))
		path := c.Queue.path() + "/import?" + url.Values{"run": {c.Label}}.Encode()
		err := api.call(ctx, path, body, http.Header{"Content-Type": {"application/jsonl"}}, &counts)
		bar.end()
		if err != nil && (c.Anew || !errors.As(err, new(apiError))) {
			return fmt.Errorf("%w; %s continues the import, and stores nothing twice", err, again)
		}
		if err != nil {
			return err
		}
		return p.print(c.JSON, counts, func(w io.Writer) {
			fmt.Fprintf(w, "%d stored, %d duplicate, %d skipped", counts.Stored, counts.Duplicate, counts.Skipped)
			if counts.Filtered+counts.Errored > 0 {
				fmt.Fprintf(w, ", %d filtered, %d errored", counts.Filtered, counts.Errored)
			}
			fmt.Fprintln(w)
			if counts.Deduplicated > 0 {
				fmt.Fprintf(p.stderr, "The queue's dedup has filtered %d of the duplicates. --anew does not change that.\n", counts.Deduplicated)
			}
			if counts.Duplicate > counts.Deduplicated && c.Label == "" {
				fmt.Fprintln(p.stderr, "Duplicates were imported before. To store them again, add --anew.")
			}
		})
	})
}
