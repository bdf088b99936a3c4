"""Level 1 with nothing but stubs generated from the proto, as a client in any language would do it.

It needs a served manager, and TUNERY_ADDRESS and TUNERY_TOKEN set.
"""

import os
import time
import uuid

import grpc

from tunery.v1 import manager_pb2, manager_pb2_grpc, resources_pb2, spec_pb2, value_pb2

manager = manager_pb2_grpc.ManagerServiceStub(grpc.insecure_channel(os.environ["TUNERY_ADDRESS"]))
auth = [("authorization", f"Bearer {os.environ['TUNERY_TOKEN']}")]

x = spec_pb2.Parameter(
    type=spec_pb2.PARAMETER_TYPE_FLOAT, min=value_pb2.Value(float_value=-10), max=value_pb2.Value(float_value=10)
)
spec = spec_pb2.StudySpec(
    name="parabola",
    objectives=[spec_pb2.Objective(metric="loss", goal=spec_pb2.GOAL_MINIMIZE)],
    parameters={"x": x},
    budget=spec_pb2.Budget(max_trials=30),
)
manager.CreateStudy(manager_pb2.CreateStudyRequest(spec=spec), metadata=auth)

while True:
    # A request id makes it safe to send the same request again after UNAVAILABLE.
    ask = manager_pb2.GetSuggestionRequest(study=spec.name, request_id=str(uuid.uuid4()))
    offer = manager.GetSuggestion(ask, metadata=auth)
    if offer.leased_trials or offer.study_state == resources_pb2.STUDY_STATE_PAUSED:
        time.sleep(1)  # A leased trial comes back if its client dies.
        continue
    if not offer.trials:
        break
    trial = offer.trials[0]
    loss = (trial.parameters["x"].float_value - 2) ** 2
    tell = manager_pb2.CompleteTrialRequest(
        study=spec.name, trial=trial.number, run=trial.run, metrics={"loss": loss}, request_id=str(uuid.uuid4())
    )
    manager.CompleteTrial(tell, metadata=auth)

best = manager.ListBestTrials(manager_pb2.ListBestTrialsRequest(study=spec.name), metadata=auth).trials[0]
print(f"best: trial {best.number}, loss={best.metrics['loss']:.3g}, x={best.parameters['x'].float_value:.3f}")
