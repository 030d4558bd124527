package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sluice-engine/sluice/web/apitype"
)

type reloadCommand struct {
	DryRun   bool   `help:"Say what would change, and change nothing."`
	Force    bool   `help:"Confirm a reload that strands waiting messages, drops a pause, or makes messages skip or repeat a device."`
	Plan     string `placeholder:"ID" help:"Do only what the dry run with this plan showed. The reload is refused on another node, or if a file, a variable, a running channel or the list of risks has changed."`
	AllNodes bool   `help:"Also ask the other nodes to read their own files, once this one has succeeded. With --plan, a node refuses changes that the dry run did not show."`
	JSON     bool   `help:"Print JSON."`
	serverFlags
}

func (c *reloadCommand) Run(p *process) error {
	return c.connect(func(ctx context.Context, api *client) error {
		var raw json.RawMessage
		var r apitype.Reload
		request, err := json.Marshal(apitype.ReloadRequest{DryRun: c.DryRun, AllNodes: c.AllNodes, Force: c.Force, Plan: c.Plan})
		if err != nil {
			return err
		}
		// The call has no time limit, because a reload waits for channels to drain.
		err = api.call(ctx, "/reload", bytes.NewReader(request), jsonContent(), &raw)
		if refused, ok := errors.AsType[apiError](err); ok {
			for _, finding := range refused.Findings {
				fmt.Fprintln(p.stderr, printable(finding))
			}
		}
		if err != nil {
			return err
		}
		if err := json.Unmarshal(raw, &r); err != nil {
			return fmt.Errorf("the server's answer cannot be read: %w", err)
		}
		return p.print(c.JSON, raw, func(w io.Writer) { c.report(w, r) })
	})
}

func (c *reloadCommand) report(w io.Writer, r apitype.Reload) {
	list := func(label string, names ...string) {
		if len(names) > 0 {
			fmt.Fprintf(w, "%s:\t%s\n", label, printable(strings.Join(names, ", ")))
		}
	}
	list("Added", r.Added...)
	list("Changed", r.Changed...)
	list("Renamed", r.Renamed...)
	list("Removed", r.Removed...)
	list("Unchanged", r.Unchanged...)
	for _, risk := range r.Risks {
		list("Risk", risk)
	}
	for _, warning := range r.Warnings {
		list("Warning", warning)
	}
	if c.DryRun {
		fmt.Fprintln(w, "This was a dry run, and nothing has changed.")
		fmt.Fprintln(w, "To do exactly this:", printable(c.confirmation(r)))
	} else if c.AllNodes {
		fmt.Fprintln(w, "Other nodes asked:", r.OtherNodes)
	}
}

// confirmation returns the command that carries out a dry run.
func (c *reloadCommand) confirmation(r apitype.Reload) string {
	command := "sluice reload --plan " + r.Plan
	if len(r.Risks) > 0 {
		command += " --force"
	}
	if c.AllNodes {
		command += " --all-nodes"
	}
	return command
}
