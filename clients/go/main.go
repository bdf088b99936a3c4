// A tuning loop: `tune [TRIALS]`, for a manager started with `tunery serve`.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "tunery/v1"
)

var spec = &pb.StudySpec{
	Name:       "example",
	Objectives: []*pb.Objective{{Metric: "loss", Goal: pb.Goal_GOAL_MINIMIZE}},
	Parameters: map[string]*pb.Parameter{
		"x":      {Type: pb.ParameterType_PARAMETER_TYPE_FLOAT, Min: encode(-5.0), Max: encode(5.0)},
		"layers": {Type: pb.ParameterType_PARAMETER_TYPE_INT, Min: encode(1), Max: encode(4)},
		"option": {
			Type:   pb.ParameterType_PARAMETER_TYPE_CATEGORICAL,
			Values: encodeList([]any{nil, true, 2, 0.5, "text", []any{1, 2}, map[string]any{"depth": 3}}),
		},
	},
	Algorithm:     &pb.Algorithm{Name: "tpe"},
	EarlyStopping: &pb.EarlyStopping{Name: "threshold", Settings: encodeMap(map[string]any{"max": 40})},
	Budget:        &pb.Budget{MaxTrials: proto.Int32(28)},
}

// train stands for one epoch of your training.
func train(parameters map[string]any, epoch float64) float64 {
	return math.Pow(parameters["x"].(float64)-2, 2) + float64(parameters["layers"].(int64))*3/epoch
}

func main() {
	log.SetFlags(0)
	left := math.MaxInt
	if len(os.Args) > 1 {
		left = must(strconv.Atoi(os.Args[1]))
	}
	ctx, connection := context.Background(), must(connect())
	defer connection.Close()
	manager := pb.NewManagerServiceClient(connection)
	study := must(manager.CreateStudy(ctx, &pb.CreateStudyRequest{Spec: spec})).Study.Name

	for left > 0 {
		// After a crash, the same client id gets its unfinished trial back. Give each process its own.
		offer := must(manager.GetSuggestion(ctx, &pb.GetSuggestionRequest{Study: study, ClientId: "go"}))
		if len(offer.Trials) > 0 {
			run(ctx, manager, offer.Trials[0])
			left--
		} else if offer.StudyState == pb.StudyState_STUDY_STATE_PAUSED || len(offer.LeasedTrials) > 0 {
			// A leased trial comes back if its client dies.
			time.Sleep(time.Second)
		} else {
			break
		}
	}
	for _, best := range must(manager.ListBestTrials(ctx, &pb.ListBestTrialsRequest{Study: study})).Trials {
		fmt.Printf("best: trial %d, loss=%g\n", best.Number, best.Metrics["loss"])
	}
}

func run(ctx context.Context, manager pb.ManagerServiceClient, trial *pb.Trial) {
	parameters := decodeMap(trial.Parameters)
	for epoch := 1.0; epoch <= 3; epoch++ {
		report := &pb.Report{Metrics: map[string]float64{"loss": train(parameters, epoch)}, Step: proto.Float64(epoch)}
		if must(manager.ReportMetrics(ctx, &pb.ReportMetricsRequest{
			Study: trial.Study, StudyUid: trial.StudyUid, Trial: trial.Number, Run: trial.Run, Reports: []*pb.Report{report},
		})).ShouldStop {
			break
		}
	}
	ended := must(manager.CompleteTrial(ctx, &pb.CompleteTrialRequest{
		Study: trial.Study, StudyUid: trial.StudyUid, Trial: trial.Number, Run: trial.Run,
	})).Trial
	state := strings.ToLower(strings.TrimPrefix(ended.State.String(), "TRIAL_STATE_"))
	fmt.Printf("trial %d %s: %s\n", trial.Number, state, must(json.Marshal(parameters)))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
