package apitype

// A ReloadRequest has the options of a reload.
type ReloadRequest struct {
	DryRun   bool   `json:"dry_run"`
	AllNodes bool   `json:"all_nodes"`
	Force    bool   `json:"force"`
	Plan     string `json:"plan"`
}

// A Reload says what a reload changed or, in a dry run, would change.
type Reload struct {
	Node       string   `json:"node"`
	Added      []string `json:"added"`
	Changed    []string `json:"changed"`
	Removed    []string `json:"removed"`
	Unchanged  []string `json:"unchanged"`
	Renamed    []string `json:"renamed"`
	Risks      []string `json:"risks"`
	Warnings   []string `json:"warnings"`
	Plan       string   `json:"plan"`
	OtherNodes int      `json:"other_nodes_asked"`
}
