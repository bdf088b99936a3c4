import io.grpc.StatusRuntimeException;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import tunery.v1.*;
import tunery.v1.ManagerServiceGrpc.ManagerServiceBlockingStub;

/** A tuning loop: {@code tune [TRIALS]}, for a manager started with {@code tunery serve}. */
public final class Tune {
  static final StudySpec SPEC = StudySpec.newBuilder()
      .setName("example")
      .addObjectives(Objective.newBuilder().setMetric("loss").setGoal(Goal.GOAL_MINIMIZE))
      .putParameters("x", range(ParameterType.PARAMETER_TYPE_FLOAT, -5.0, 5.0))
      .putParameters("layers", range(ParameterType.PARAMETER_TYPE_INT, 1, 4))
      .putParameters("option", choice(null, true, 2, 0.5, "text", List.of(1, 2), Map.of("depth", 3)))
      .setAlgorithm(Algorithm.newBuilder().setName("tpe"))
      .setEarlyStopping(EarlyStopping.newBuilder().setName("threshold").putSettings("max", Values.encode(40)))
      .setBudget(Budget.newBuilder().setMaxTrials(28))
      .build();

  /** Stands for one epoch of your training. */
  static double train(Map<String, Object> parameters, int epoch) {
    return Math.pow((double) parameters.get("x") - 2, 2) + (long) parameters.get("layers") * 3.0 / epoch;
  }

  public static void main(String[] arguments) throws InterruptedException {
    try (var manager = new Manager()) {
      tune(manager, arguments.length > 0 ? Integer.parseInt(arguments[0]) : Integer.MAX_VALUE);
    } catch (StatusRuntimeException | IllegalArgumentException error) {
      System.err.println(error.getMessage());
      System.exit(1);
    }
  }

  static void tune(Manager manager, int left) throws InterruptedException {
    var create = CreateStudyRequest.newBuilder().setSpec(SPEC).build();
    String study = manager.call(ManagerServiceBlockingStub::createStudy, create).getStudy().getName();

    // After a crash, the same client id gets its unfinished trial back. Give each process its own.
    var ask = GetSuggestionRequest.newBuilder().setStudy(study).setClientId("java").build();
    while (left > 0) {
      var offer = manager.call(ManagerServiceBlockingStub::getSuggestion, ask);
      if (offer.getTrialsCount() > 0) {
        run(manager, offer.getTrials(0));
        left--;
      } else if (offer.getStudyState() == StudyState.STUDY_STATE_PAUSED || offer.getLeasedTrialsCount() > 0) {
        // A leased trial comes back if its client dies.
        Thread.sleep(1000);
      } else {
        break;
      }
    }
    var list = ListBestTrialsRequest.newBuilder().setStudy(study).build();
    for (Trial best : manager.call(ManagerServiceBlockingStub::listBestTrials, list).getTrialsList()) {
      System.out.println("best: trial " + best.getNumber() + ", loss=" + best.getMetricsOrThrow("loss"));
    }
  }

  static void run(Manager manager, Trial trial) throws InterruptedException {
    Map<String, Object> parameters = Values.decode(trial.getParametersMap());
    for (int epoch = 1; epoch <= 3; epoch++) {
      var report = ReportMetricsRequest.newBuilder()
          .setStudy(trial.getStudy()).setStudyUid(trial.getStudyUid()).setTrial(trial.getNumber()).setRun(trial.getRun())
          .addReports(Report.newBuilder().putMetrics("loss", train(parameters, epoch)).setStep(epoch))
          .build();
      if (manager.call(ManagerServiceBlockingStub::reportMetrics, report).getShouldStop()) {
        break;
      }
    }
    var complete = CompleteTrialRequest.newBuilder()
        .setStudy(trial.getStudy()).setStudyUid(trial.getStudyUid()).setTrial(trial.getNumber()).setRun(trial.getRun())
        .build();
    TrialState state = manager.call(ManagerServiceBlockingStub::completeTrial, complete).getTrial().getState();
    String word = state.name().replace("TRIAL_STATE_", "").toLowerCase(Locale.ROOT);
    System.out.println("trial " + trial.getNumber() + " " + word + ": " + parameters);
  }

  static Parameter range(ParameterType type, Object min, Object max) {
    return Parameter.newBuilder().setType(type).setMin(Values.encode(min)).setMax(Values.encode(max)).build();
  }

  static Parameter choice(Object... options) {
    var values = Arrays.stream(options).map(Values::encode).toList();
    return Parameter.newBuilder().setType(ParameterType.PARAMETER_TYPE_CATEGORICAL).addAllValues(values).build();
  }
}
