package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/web/apitype"
)

type errorsCommand struct {
	Queue  queueName `arg:"" help:"The queue, as CHANNEL/QUEUE."`
	Cursor string    `help:"Group older errors. Use the cursor that the previous run printed."`
	JSON   bool      `help:"Print JSON."`
	serverFlags
}

func (c *errorsCommand) Run(p *process) error {
	return c.connect(func(ctx context.Context, api *client) error {
		var raw json.RawMessage
		var found apitype.ErrorGroups
		if err := api.get(ctx, c.Queue.path()+"/errors", url.Values{"cursor": {c.Cursor}}, &raw); err != nil {
			return err
		}
		if err := json.Unmarshal(raw, &found); err != nil {
			return fmt.Errorf("the server's answer cannot be read: %w", err)
		}
		return p.print(c.JSON, raw, func(w io.Writer) { c.report(w, found) })
	})
}

// report prints each cause in full, because --cause must match it exactly.
func (c *errorsCommand) report(w io.Writer, found apitype.ErrorGroups) {
	if len(found.Groups) == 0 {
		fmt.Fprintf(w, "%s has no errors.\n", c.Queue)
		return
	}
	fmt.Fprintln(w, "COUNT\tLAST\tSAMPLE\tDEVICE\tCAUSE")
	for _, g := range found.Groups {
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", g.Count, g.LastAt.Format(time.RFC3339), printable(g.SampleID), printable(g.Device),
			printable(g.Cause))
	}
	if found.Unlisted > 0 {
		fmt.Fprintf(w, "Smaller groups have %s more.\n", countMessages(found.Unlisted))
	}
	if found.NextCursor != "" {
		fmt.Fprintf(w, "For older errors, add --cursor %s\n", printable(found.NextCursor))
	}
}
