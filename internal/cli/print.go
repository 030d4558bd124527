package cli

import (
	"encoding/json"
	"io"
	"text/tabwriter"
)

// print writes value as JSON if asJSON is set. Otherwise it calls plain, and aligns the columns that plain
// separates with tabs.
func (p *process) print(asJSON bool, value any, plain func(io.Writer)) error {
	if asJSON {
		encoder := json.NewEncoder(p.stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(p.stdout, 0, 0, 2, ' ', 0)
	plain(table)
	return table.Flush()
}
