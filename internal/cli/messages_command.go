package cli

import (
	"context"
	"fmt"
	"io"
	"net/url"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
)

// messageCommandFlags are what the commands about one waiting message share.
type messageCommandFlags struct {
	ID   string `arg:"" help:"The message's id, as sluice status gives it."`
	Note string `placeholder:"TEXT" help:"A note for the message's history."`
	JSON bool   `help:"Print JSON."`
	serverFlags
}

type retryCommand struct{ messageCommandFlags }

type errorCommand struct{ messageCommandFlags }

func (c *retryCommand) Run(p *process) error { return c.run(p, "retry") }

func (c *errorCommand) Run(p *process) error { return c.run(p, "error") }

func (f messageCommandFlags) run(p *process, action string) error {
	return f.connect(func(ctx context.Context, api *client) error {
		var result apitype.CommandResult
		path := "/messages/" + url.PathEscape(f.ID) + "/" + action
		if err := api.post(ctx, path, apitype.MessageCommand{Note: f.Note}, &result); err != nil {
			return err
		}
		return p.print(f.JSON, result, func(w io.Writer) { fmt.Fprintln(w, printable(describeResult(result, action))) })
	})
}

func describeResult(result apitype.CommandResult, action string) string {
	switch {
	case result.Pending:
		return fmt.Sprintf("The request is stored. It takes effect when the current attempt of message %s has ended, or when its "+
			"queue has an owner.",
			result.ID)
	case action == "retry" && result.State == record.Queued:
		return fmt.Sprintf("Message %s is due now. Order, pauses and the throttle still apply.", result.ID)
	}
	return fmt.Sprintf("Message %s is %s.", result.ID, result.State)
}
