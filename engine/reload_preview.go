package engine

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// valuesKey keeps the digest of a node's secrets from being used to guess them.
var valuesKey = sync.OnceValue(rand.Text)

// A previewID identifies what a preview showed. Its text is [Reload.Plan].
type previewID struct {
	// files covers the files' text and how they differ from what runs. It is the same on a node in the same state.
	files string
	// values covers what was filled in, and can only be checked on the node that made it.
	node, values string
	// risks has the keys of the risks.
	risks []string
}

func (e *Engine) previewID(p *plan) previewID {
	files, values := sha256.New(), hmac.New(sha256.New, []byte(valuesKey()))
	for _, c := range p.channels {
		var was string
		if c.old != nil {
			was = c.old.Written
		}
		fmt.Fprintf(files, "%q %q %q %t\n", c.file.Name, c.file.Written, was, c.unchanged)
		fmt.Fprintf(values, "%x\n", c.file.Inputs)
	}
	for _, c := range p.removed {
		fmt.Fprintf(files, "%q\n", c.Name)
	}
	return previewID{
		files: fmt.Sprintf("%.8x", files.Sum(nil)), values: fmt.Sprintf("%.6x", values.Sum(nil)),
		node: fmt.Sprintf("%.3x", sha256.Sum256([]byte(e.options.Node))), risks: keysOf(p.risks()),
	}
}

func (id previewID) String() string {
	return strings.Join(append([]string{id.files, id.node, id.values}, id.risks...), "-")
}

// confirm checks that a plan is the one that was previewed, and accepts the risks that the options confirm.
func (e *Engine) confirm(p *plan, o ReloadOptions) error {
	if o.asked != nil {
		return o.asked.confirm(p)
	}
	if o.Plan == "" {
		if o.Force {
			p.confirmed = keysOf(p.hazards)
		}
		return nil
	}
	parts := strings.Split(o.Plan, "-")
	if len(parts) < 3 {
		return refuse(ErrInvalid, "%.64q is not a plan; give the one that a dry run returned", o.Plan)
	}
	shown, now := previewID{parts[0], parts[1], parts[2], parts[3:]}, e.previewID(p)
	switch {
	case shown.node != now.node && !o.AllNodes:
		return refuse(ErrConflict, "nothing has changed, since the preview was of another node, and this request reached %q; use that node's own address, or reload all nodes", e.options.Node)
	case shown.files != now.files, shown.node == now.node && shown.values != now.values:
		return refuse(ErrConflict, "nothing has changed, since the channel files, their secrets or the running channels are no longer what the preview showed; preview the reload again")
	}
	if o.Force {
		p.confirmed = shown.risks
	}
	return nil
}

// A reloadRequest is what one node tells the others of the reload that it asks for.
type reloadRequest struct {
	// Versions has the version of each of its channel files, and Removed the names of the channels that it has removed.
	Versions map[string]string `json:"versions"`
	Removed  []string          `json:"removed"`
	// Previewed says that no other change may be made.
	Previewed bool `json:"previewed"`
	// Force confirms every risk of these changes, and Confirmed some.
	Force     bool     `json:"force"`
	Confirmed []string `json:"confirmed"`
}

func newReloadRequest(p *plan, o ReloadOptions) reloadRequest {
	request := reloadRequest{Versions: map[string]string{}, Previewed: o.Plan != "", Force: o.Force && o.Plan == "", Confirmed: p.confirmed}
	for _, c := range p.channels {
		request.Versions[c.file.Name] = c.file.Version
	}
	for _, c := range p.removed {
		request.Removed = append(request.Removed, c.Name)
	}
	return request
}

// confirm applies the asking node's confirmation only to the changes that it has seen.
func (request reloadRequest) confirm(p *plan) error {
	var unseen []string
	for _, c := range p.channels {
		if (!c.unchanged || c.assessed) && request.Versions[c.file.Name] != c.file.Version {
			unseen = append(unseen, c.file.Name)
		}
	}
	for _, c := range p.removed {
		if !slices.Contains(request.Removed, c.Name) {
			unseen = append(unseen, c.Name)
		}
	}
	switch {
	case unseen != nil && request.Previewed:
		return refuse(ErrConflict, "nothing has changed, since this node's files would change %s in a way that the preview did not show; preview the reload on this node", strings.Join(unseen, ", "))
	case unseen != nil:
	case request.Force:
		p.confirmed = keysOf(p.hazards)
	default:
		p.confirmed = request.Confirmed
	}
	return nil
}
