package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

type reloadCommand struct {
	DryRun   bool   `help:"Say what would change, and change nothing."`
	Force    bool   `help:"Confirm a reload that strands waiting messages, drops a pause, or makes messages skip or repeat a device."`
	Plan     string `placeholder:"ID" help:"Refuse to do anything but what the dry run with this plan showed."`
	AllNodes bool   `help:"Also ask the other nodes to read their own files, once this one has succeeded."`
	JSON     bool   `help:"Print JSON."`
	serverFlags
}

type reloaded struct {
	Added, Changed, Removed, Unchanged, Renamed, Risks, Warnings []string
	Plan                                                         string
	OtherNodes                                                   int `json:"other_nodes_asked"`
}

func (c *reloadCommand) Run(p *process) error {
	return c.connect(func(ctx context.Context, api *client) error {
		var whole json.RawMessage
		var r reloaded
		// A reload takes as long as the server lets its channels drain, so the call has no limit of its own.
		request, _ := json.Marshal(map[string]any{"dry_run": c.DryRun, "all_nodes": c.AllNodes, "force": c.Force, "plan": c.Plan}) // it cannot fail
		err := api.call(ctx, "/reload", bytes.NewReader(request), jsonContent(), &whole)
		if refused, ok := errors.AsType[refusal](err); ok {
			for _, finding := range refused.Findings {
				fmt.Fprintln(p.stderr, printable(finding))
			}
		}
		if err != nil {
			return err
		}
		if err := json.Unmarshal(whole, &r); err != nil {
			return fmt.Errorf("the server's answer cannot be read: %w", err)
		}
		return p.print(c.JSON, whole, func(w io.Writer) { c.report(w, r) })
	})
}

func (c *reloadCommand) report(w io.Writer, r reloaded) {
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
func (c *reloadCommand) confirmation(r reloaded) string {
	command := "sluice reload --plan " + r.Plan
	if len(r.Risks) > 0 {
		command += " --force"
	}
	if c.AllNodes {
		command += " --all-nodes"
	}
	return command
}
