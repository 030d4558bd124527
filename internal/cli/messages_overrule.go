package cli

import (
	"context"
	"fmt"
	"io"
	"net/url"
)

// overruleFlags are what the commands about one waiting message share.
type overruleFlags struct {
	ID   string `arg:"" help:"The message's id, as sluice status gives it."`
	Note string `placeholder:"TEXT" help:"A note for the message's history."`
	JSON bool   `help:"Print JSON."`
	serverFlags
}

type retryCommand struct{ overruleFlags }

type errorCommand struct{ overruleFlags }

type overruled struct {
	ID      string `json:"id"`
	State   string `json:"state"`
	Pending bool   `json:"pending"`
}

func (c *retryCommand) Run(p *process) error { return c.run(p, "retry") }

func (c *errorCommand) Run(p *process) error { return c.run(p, "error") }

func (f overruleFlags) run(p *process, action string) error {
	return f.connect(func(ctx context.Context, api *client) error {
		var answer overruled
		if err := api.post(ctx, "/messages/"+url.PathEscape(f.ID)+"/"+action, map[string]string{"note": f.Note}, &answer); err != nil {
			return err
		}
		return p.print(f.JSON, answer, func(w io.Writer) { fmt.Fprintln(w, printable(answer.sentence(action))) })
	})
}

func (o overruled) sentence(action string) string {
	switch {
	case o.Pending:
		return fmt.Sprintf("The request is stored. It takes effect when the try of message %s has ended, or when its queue has an owner.", o.ID)
	case action == "retry" && o.State == "queued":
		return fmt.Sprintf("Message %s is due now. Order, pauses and the throttle still apply.", o.ID)
	}
	return fmt.Sprintf("Message %s is %s.", o.ID, o.State)
}
