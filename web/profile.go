package web

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	profilesPath      = "/debug/pprof/"
	maxProfileSeconds = 60
)

// profileRoutes do not use net/http/pprof. Importing it would register the profiles on the default mux, including
// the command line, which may contain the database's URL.
func (s systemServer) profileRoutes() []route.Route {
	return []route.Route{
		route.Get(profilesPath, auth.Administrator, "Lists the profiles of this node's process.", func(*http.Request) (profilesJSON, error) {
			return profilesJSON{profileNames()}, nil
		}),
		route.Raw(http.MethodGet, profilesPath+"{name}", auth.Administrator,
			"Takes a Go profile of this node: profile, trace, heap, allocs, goroutine or threadcreate. "+
				"seconds is 1 to 60, by default 30 for profile and 1 for trace, and only one of each runs at a time. "+
				"There is no cmdline, because it can contain a password.",
			getProfile).
			WithQuery("seconds", "debug").Audited("profile").Returns(http.StatusOK, route.Content{MediaType: "application/octet-stream"}),
	}
}

type profilesJSON struct {
	Profiles []string `json:"profiles"`
}

func profileNames() []string {
	return []string{"allocs", "goroutine", "heap", "profile", "threadcreate", "trace"}
}

func getProfile(w http.ResponseWriter, r *http.Request) error {
	name := chi.URLParam(r, "name")
	query := r.URL.Query()
	w.Header().Set("Content-Type", "application/octet-stream")
	switch {
	case name == "profile":
		return recordProfile(w, r, "30", pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		return recordProfile(w, r, "1", trace.Start, trace.Stop)
	case !slices.Contains(profileNames(), name):
		return problem.New(http.StatusNotFound, "there is no profile %.64q; there are %s", name, strings.Join(profileNames(), ", "))
	case query.Has("seconds"):
		return problem.Invalid("%s is a snapshot, so leave seconds out; to see a change, take two and compare them with -base", name)
	}
	debug := slices.Index([]string{"0", "1", "2"}, cmp.Or(query.Get("debug"), "0"))
	if debug < 0 {
		return problem.Invalid("debug is 0, 1 or 2, not %.64q", query.Get("debug"))
	}
	if debug > 0 {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	var profile bytes.Buffer
	if err := pprof.Lookup(name).WriteTo(&profile, debug); err != nil {
		return err
	}
	_, _ = profile.WriteTo(w) // it fails only if the client has disconnected
	return nil
}

// recordProfile records for the seconds asked for, or until the caller leaves.
func recordProfile(w http.ResponseWriter, r *http.Request, usual string, start func(io.Writer) error, stop func()) error {
	asked := cmp.Or(r.URL.Query().Get("seconds"), usual)
	seconds, err := strconv.Atoi(asked)
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		return problem.Invalid("seconds is a whole number from 1 to %d, not %.64q", maxProfileSeconds, asked)
	}
	route.SetAuditDetail(r, "for %d s", seconds)
	length := time.Duration(seconds) * time.Second
	// stop waits for the last write. Without a deadline, a client that reads nothing would block it for ever.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + time.Minute))
	if err := start(w); err != nil {
		return problem.New(http.StatusConflict, "this profile is already being recorded; try again when that has ended")
	}
	defer stop()
	backoff.Sleep(r.Context(), length)
	return nil
}
