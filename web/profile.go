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
)

const (
	profilesPath      = "/debug/pprof/"
	maxProfileSeconds = 60
)

// profileRoutes do without net/http/pprof, whose import alone would put the
// profiles, and the command line with its database URL, on the default mux.
func (s *Server) profileRoutes() []route {
	return []route{
		get(profilesPath, administrator, "Lists the profiles of this node's process.", func(*http.Request) (profilesJSON, error) {
			return profilesJSON{profileNames()}, nil
		}),
		raw(http.MethodGet, profilesPath+"{name}", administrator, "Takes a profile of this node's process.", getProfile).
			with("seconds", "debug").audited("profile").gives(http.StatusOK, content{media: "application/octet-stream"}),
	}
}

type profilesJSON struct {
	Profiles []string `json:"profiles"`
}

func profileNames() []string {
	return []string{"allocs", "goroutine", "heap", "profile", "threadcreate", "trace"}
}

func getProfile(w http.ResponseWriter, r *http.Request) error {
	name, query := chi.URLParam(r, "name"), r.URL.Query()
	w.Header().Set("Content-Type", "application/octet-stream")
	switch {
	case name == "profile":
		return recordProfile(w, r, "30", pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		return recordProfile(w, r, "1", trace.Start, trace.Stop)
	case !slices.Contains(profileNames(), name):
		return refuse(http.StatusNotFound, "there is no profile %.64q; there are %s", name, strings.Join(profileNames(), ", "))
	case query.Has("seconds"):
		return invalid("%s is taken at one moment, so leave seconds out; to see a change, take two and compare them with -base", name)
	}
	debug := slices.Index([]string{"0", "1", "2"}, cmp.Or(query.Get("debug"), "0"))
	if debug < 0 {
		return invalid("debug is 0, 1 or 2, not %.64q", query.Get("debug"))
	} else if debug > 0 {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	var profile bytes.Buffer
	if err := pprof.Lookup(name).WriteTo(&profile, debug); err != nil {
		return err
	}
	_, _ = profile.WriteTo(w) // it fails only if the caller has gone
	return nil
}

// recordProfile records for the seconds asked for, or until the caller leaves.
func recordProfile(w http.ResponseWriter, r *http.Request, usual string, start func(io.Writer) error, stop func()) error {
	asked := cmp.Or(r.URL.Query().Get("seconds"), usual)
	seconds, err := strconv.Atoi(asked)
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		return invalid("seconds is a whole number from 1 to %d, not %.64q", maxProfileSeconds, asked)
	}
	detail(r, "for %d s", seconds)
	length := time.Duration(seconds) * time.Second
	// The stop waits for the last write, which a caller that reads nothing would hold up for good.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + time.Minute))
	if start(w) != nil {
		return refuse(http.StatusConflict, "this profile is being taken already; try again when that has ended")
	}
	defer stop()
	backoff.Sleep(r.Context(), length)
	return nil
}
