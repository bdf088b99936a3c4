gain=0; [ "$TUNERY_TRIAL" = 4 ] && gain=5
for fold in 1 2; do for epoch in 1 2 3 4; do
  echo "fold=$fold epoch=$epoch loss=$((100 - 30 * fold - 2 * epoch - gain))"
  [ $gain = 0 ] || sleep 0.1
done; done
